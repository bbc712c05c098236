import { attempt, badge, button, empty, section, segmented } from "../base/controls.js";
import { fill, h, live } from "../base/dom.js";
import { searchBox } from "../base/fields.js";
import { time } from "../base/format.js";
import { call, latestCall } from "../base/kernel.js";
import { t } from "../base/language.js";
import { pager } from "../base/table.js";
import { approvable, cardBody, correctionForm, draftOf, verdictBadge } from "../deck/card.js";
import { openTrace } from "../explorer/open.js";

/** @typedef {import("../deck/card.js").Card} Card */
/** @typedef {{case_id: string, question: string, expected: string, verdict: "good" | "bad" | null, reserved: boolean}} Row */

const POLL = 250;

/**
 * Step 3: every pair, and one in detail.
 * @param {AbortSignal} signal
 * @param {() => unknown} onchange
 */
export function checkView(signal, onchange) {
  /** @type {boolean | null} */
  let reviewed = null;
  /** @type {string | null} */
  let chosen = null;
  let offset = 0;
  let timer = 0;
  const [readList, readCard] = [latestCall(), latestCall()];

  const search = searchBox(t("Search questions and expected answers", "搜索问题和预期答案"), "", () =>
    load(0),
  );
  /** @type {["all" | "yes" | "no", string][]} */
  const filters = [
    ["all", t("All", "全部")],
    ["yes", t("Reviewed", "已评审")],
    ["no", t("Not reviewed", "未评审")],
  ];
  const filter = segmented(t("Already reviewed", "是否已评审"), filters, "all", (key) => {
    reviewed = key === "all" ? null : key === "yes";
    return load(0);
  });
  const list = h("div.grow.found", { tabIndex: -1 });
  const footer = h("div.footer.end");
  const detail = h("div.stack.padded.reports", {
    tabIndex: -1,
    role: "group",
    ariaLabel: t("Detail", "详情"),
  });
  const view = h(
    "div",
    { tabIndex: -1 },
    h("div.toolbar", search.element, filter),
    h("div.panes.check", h("div.listing", list, footer), detail),
  );

  /** @param {Row} row */
  function item(row) {
    const onclick = () => attempt(detail, () => choose(row.case_id));
    const reserved = row.reserved && badge(t("Reserved", "留作检验"), "plain", "shield");
    if (reserved)
      reserved.title = t(
        "Kept for the trial. A review here takes it out of that.",
        "留给试运行。评审后不再用于检验。",
      );
    const text = h("div.grow", h("div.clip", row.question), h("div.clip.muted.small", row.expected));
    const props = { onclick, key: row.case_id, ariaCurrent: String(row.case_id === chosen) };
    return h("button.choice.row", props, text, row.verdict ? verdictBadge(row.verdict) : reserved);
  }

  /** @param {number} start */
  async function load(start) {
    const page = await readList("search", { text: search.input.value, reviewed, offset: start });
    offset = page.offset;
    fill(list, page.total ? page.rows.map(item) : empty("search", t("No pair matches", "没有匹配的问答")));
    fill(footer, pager(page, load));
  }

  /** @param {string} caseId */
  async function choose(caseId) {
    chosen = caseId;
    for (const each of list.querySelectorAll("button"))
      each.ariaCurrent = String(each.dataset.key === caseId);
    /** @type {Card} */
    const card = await readCard("detail", { case_id: caseId });
    draw([card, false]);
    clearTimeout(timer);
    if (!card.traceId) timer = setTimeout(() => signal.aborted || attempt(detail, reopen), POLL);
  }

  const reopen = () => chosen && choose(chosen);

  /** @param {Card} card @param {"good" | "bad"} verdict @param {object} [correction] */
  async function review(card, verdict, correction) {
    await call("review", { trace_id: card.traceId, verdict, ...correction });
    await Promise.all([reopen(), load(offset), onchange()]);
  }

  /** @type {(shown: [Card | null, boolean]) => void} */
  const draw = live(detail, ([card, correcting]) => {
    if (!card)
      return empty(
        "chat",
        t("Choose a pair", "请选择一条问答"),
        t("The agent answers it, and you can judge that.", "智能体会作答，你可以评审。"),
      );
    const body = cardBody(card, { trace: () => openTrace(view, card.traceId ?? ""), refresh: reopen });
    const box =
      correcting &&
      correctionForm(card, draftOf(card.traceId), {
        save: (correction) => review(card, "bad", correction),
        cancel: () => draw([card, false]),
      });
    if (box) queueMicrotask(box.focus);
    const thumbs = h(
      "div.row.verdicts",
      h(
        "span.bad",
        button(t("Bad", "差"), () => draw([card, true]), { icon: "thumbDown", disabled: !card.traceId }),
      ),
      h(
        "span.good",
        button(t("Good", "好"), () => review(card, "good"), { icon: "thumbUp", disabled: !approvable(card) }),
      ),
    );
    const past = card.reviews.length
      ? card.reviews.map(pastReview)
      : h("span.faint", t("None yet.", "暂无。"));
    return [...body, box ? box.element : thumbs, section(t("Last reviews", "最近的评审"), past)];
  });
  draw([null, false]);

  async function refresh() {
    await load(offset);
    try {
      await reopen();
    } catch {
      chosen = null; // the pair was deleted in step 1
      draw([null, false]);
    }
  }
  return { element: h("div", view), refresh };
}

/** @param {Card["reviews"][number]} review */
function pastReview({ verdict, reason, expected, author, at }) {
  return h(
    "div.past",
    h(
      "div.row",
      verdictBadge(verdict),
      h("span.grow.clip.muted.small", author),
      h("span.faint.small", time(at)),
    ),
    reason && h("p.exact", reason),
    expected && h("p.exact.muted", `→ ${expected}`),
  );
}
