import { button, disclosure, empty, section } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { allValid, field, form } from "../base/fields.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { confirmed, menuButton } from "../base/overlay.js";
import { cardView } from "./card.js";
import { assessmentForm } from "./form.js";

/** @typedef {import("./card.js").Card} Card */
/** @typedef {import("./form.js").Draft} Draft */

/**
 * @typedef {object} Assessed
 * @property {string} traceId
 * @property {Card[]} cards
 * @property {string | null} author
 * @property {boolean} writable
 * @property {import("./form.js").Limits} limits
 */

/**
 * Unsaved forms by trace id, so that looking at another trace loses nothing.
 * @type {Map<string, Draft>}
 */
const drafts = new Map();

/**
 * The assessments of one trace, with the forms that add and edit them.
 * @param {Assessed} initial
 * @param {object} [options]
 * @param {(id: string) => string | undefined} [options.spanName]
 * @param {() => string | undefined} [options.currentSpan] The span that a new assessment may be about.
 * @param {(assessed: Assessed) => void} [options.onchange]
 * @param {() => boolean} [options.blind] Fold the scores away: a label that copies a judge cannot check it.
 */
export function assessmentPanel(initial, { spanName, currentSpan, onchange, blind } = {}) {
  let data = initial;
  const trace = { trace_id: data.traceId };
  /** @type {Set<string>} */
  const opened = new Set();
  const actions = h("div.row.adders");
  const formPlace = h("div.contents");
  const list = h("div.stack");
  const signature = h("div.row.signature");
  const element = h(
    "aside.assessments.reports",
    { ariaLabel: t("Assessments", "评估"), tabIndex: -1 },
    h("div.stack.scroll.grow", h("h3", t("Assessments", "评估")), actions, formPlace, list),
    signature,
  );

  /** @param {Assessed} fresh */
  function update(fresh) {
    if (JSON.stringify(fresh) === JSON.stringify(data)) return;
    data = fresh;
    draw();
    onchange?.(data);
  }

  /** @param {Draft | null} draft */
  function edit(draft) {
    if (draft) drafts.set(data.traceId, draft);
    else drafts.delete(data.traceId);
    drawForm();
    draw();
    formPlace.querySelector("input")?.focus();
  }

  /** @param {Card["type"]} type */
  function add(type) {
    if (!data.writable || drafts.has(data.traceId)) return formPlace.querySelector("input")?.focus();
    const value = type === "feedback" ? { kind: "boolean", text: "true" } : { kind: "string", text: "" };
    edit(/** @type {Draft} */ ({ id: null, type, name: "", rationale: "", spanId: null, ...value }));
  }

  function drawForm() {
    const draft = drafts.get(data.traceId);
    if (!draft) return fill(formPlace);
    const id = draft.id ? undefined : (draft.spanId ?? currentSpan?.());
    const save = async () => {
      const saved = await call("assess", { ...trace, draft });
      edit(null);
      update(saved);
    };
    const span = id ? { id, name: spanName?.(id) ?? id } : undefined;
    const original = data.cards.find((card) => card.id === draft.id);
    fill(
      formPlace,
      assessmentForm(draft, { limits: data.limits, original, span, save, cancel: () => edit(null) }),
    );
  }

  /** @param {Card} card */
  function cardActions(card) {
    const remove = async () => {
      const title = t(`Delete “${card.name}”?`, `删除“${card.name}”？`);
      const text = t(
        "It will no longer count. Its history stays in the lab.",
        "删除后不再生效，历史记录仍会保留。",
      );
      if (await confirmed(element, title, text, t("Delete", "删除"))) {
        update(await call("delete_assessment", { ...trace, assessment_id: card.id }));
      }
    };
    const change = () => edit({ ...card, kind: card.kind ?? "string" });
    // A person who disagrees with a score adds feedback; a run's scores are its results.
    const editable = card.source === "human" || card.type === "expectation";
    const disabled = drafts.has(data.traceId);
    return [
      editable && button(t("Edit", "编辑"), change, { icon: "edit", iconOnly: true, disabled }),
      (editable || !card.inRun) && button(t("Delete", "删除"), remove, { icon: "trash", iconOnly: true }),
    ];
  }

  /** @param {() => void} close */
  function signForm(close) {
    const name = field(t("Your name", "你的名字"), { value: data.author ?? "", required: true, limit: 100 });
    const save = async () => {
      if (!allValid([name])) return;
      const signed = await call("sign", { ...trace, author: name.input.value });
      close();
      update(signed);
    };
    return form(name.element, { save });
  }

  function draw() {
    const draft = drafts.get(data.traceId);
    actions.hidden = !data.writable || Boolean(draft);
    /** @type {[string, (card: Card) => boolean][]} */
    const groups = [
      [t("Feedback", "反馈"), (card) => card.type === "feedback" && card.source === "human"],
      [t("Expectations", "期望"), (card) => card.type === "expectation"],
      [t("Scores", "评分"), (card) => card.type === "feedback" && card.source !== "human"],
    ];
    /** @param {Card} card */
    const view = (card) =>
      cardView(card, {
        spanName: spanName?.(card.spanId ?? ""),
        actions: data.writable && cardActions(card),
        opened,
      });
    const sections = groups.map(([title, belongs]) => {
      const cards = data.cards.filter((card) => belongs(card) && card.id !== draft?.id);
      if (!cards.length) return null;
      const folded = blind?.() && cards.every((card) => card.type === "feedback" && card.source !== "human");
      const why = h("span.muted.small", t("Hidden until you answer", "作答后显示"));
      return section(
        title,
        folded ? disclosure(why, () => h("div.stack", cards.map(view))) : cards.map(view),
      );
    });
    const hint = t(
      "Feedback says how good the answer was; an expectation, what it should have been.",
      "反馈评价回答的好坏，期望记录应有的回答。",
    );
    fill(
      list,
      sections,
      !data.cards.length &&
        !draft &&
        empty("tag", t("No assessments yet", "暂无评估"), data.writable && hint),
    );
    const title = t("Change the name", "修改名字");
    const signer = () => menuButton(data.author ?? t("no name", "未署名"), signForm, { look: "link", title });
    fill(signature, data.writable ? [t("Labelling as", "标注人"), signer()] : t("Read-only", "只读"));
  }

  fill(
    actions,
    button(t("Feedback", "反馈"), () => add("feedback"), {
      icon: "plus",
      title: t("Add feedback", "添加反馈"),
    }),
    button(t("Expectation", "期望"), () => add("expectation"), {
      icon: "plus",
      title: t("Add an expectation", "添加期望"),
    }),
  );
  drawForm();
  draw();
  // A view may be drawn long after its snapshot was taken. Without a kernel the snapshot stays.
  call("assessments", trace, { slow: true }).then(update, () => {});
  return { element, add, update };
}
