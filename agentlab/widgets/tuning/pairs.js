import { badge, button, empty, notice } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { allValid, checkbox, field, form } from "../base/fields.js";
import { count } from "../base/format.js";
import { call, latestCall } from "../base/kernel.js";
import { t } from "../base/language.js";
import { dialog } from "../base/overlay.js";
import { pager, table } from "../base/table.js";
import { byTyping, fromFile, fromTraces } from "./sources.js";

/** @typedef {{id: string, question: string, expected: string | null}} Pair */
/** @typedef {"total" | "complete" | "added" | "changed" | "removed" | "offset" | "size" | "least" | "maxBytes"} Figure */
/** @typedef {Record<Figure, number> & {rows: Pair[]}} Preview */
/** @typedef {"traces" | "file" | "typed"} Source */

/**
 * Step 1: where the pairs come from, and a preview of what would be saved.
 * @param {() => unknown} onchange
 */
export function pairsView(onchange) {
  /** @type {Preview} */
  let preview;
  /** @type {Source | null} */
  let source = null;
  let keep = true;
  /** @type {Map<Source, HTMLElement>} Kept, with whatever was chosen or typed in them. */
  const panels = new Map();
  const read = latestCall();
  const toolbar = h("div.toolbar");
  const place = h("div.source.stack.padded.reports", { hidden: true });
  const unsaved = h("div.contents");
  const list = h("div.scroll", { tabIndex: -1 });
  const footer = h("div.footer");
  const element = h("div.reports", { tabIndex: -1 }, toolbar, place, unsaved, list, footer);

  async function refresh(offset = preview?.offset ?? 0) {
    preview = await read("pairs", { offset });
    draw();
  }

  /** @param {string} request @param {object} [values] */
  async function use(request, values) {
    await call(request, { ...values, keep }, { slow: true });
    if (source) panels.delete(source);
    open(null);
    await refresh(0);
  }

  /** @param {Source | null} next */
  function open(next) {
    source = next;
    if (next && !panels.has(next)) {
      const make = { traces: fromTraces, file: fromFile, typed: byTyping }[next];
      panels.set(next, make(use, next === "file" ? preview.maxBytes : preview.least));
    }
    const label = t("Keep the pairs that are already here", "保留已有的问答");
    const keeping = checkbox(label, keep, (checked) => (keep = checked));
    fill(place, next && [preview.total > 0 && keeping, panels.get(next)]);
    place.hidden = !next;
    draw();
  }

  /** @param {string} request @param {object} [values] */
  async function change(request, values) {
    await call(request, values);
    await Promise.all([refresh(), onchange()]);
  }

  /** @param {Pair} [pair] */
  function edit(pair) {
    const question = field(t("Question", "问题"), { value: pair?.question, rows: 2, required: true });
    const expected = field(t("Expected answer", "预期答案"), {
      value: pair?.expected ?? "",
      rows: 4,
      required: true,
    });
    async function save() {
      if (!allValid([question, expected])) return;
      await call("put_pair", {
        question: question.input.value,
        expected: expected.input.value,
        case_id: pair?.id ?? null,
      });
      box.close();
      await refresh(pair ? undefined : preview.total - (preview.total % preview.size));
    }
    const content = form([question.element, expected.element], {
      save,
      cancel: () => box.close(),
      label: t("Done", "完成"),
    });
    const box = dialog(element, pair ? t("Edit the pair", "编辑问答") : t("Add a pair", "添加问答"), content);
    question.input.focus();
  }

  function draw() {
    /** @param {Source} key @param {string} label @param {import("../base/icons.js").Icon} icon */
    const way = (key, label, icon) =>
      button(label, () => open(source === key ? null : key), { icon, pressed: source === key });
    fill(
      toolbar,
      way("traces", t("Pick traces", "选择追踪"), "trace"),
      way("file", t("Upload a file", "上传文件"), "upload"),
      way("typed", t("Type pairs", "手动输入"), "edit"),
    );
    fill(unsaved, unsavedNotice(preview, change));
    const hint = t(
      `Pick, upload or type at least ${preview.least} pairs.`,
      `请选择、上传或输入至少 ${preview.least} 条问答。`,
    );
    const none = !source && empty("file", t("No reference pairs yet", "还没有参考问答"), hint);
    fill(list, preview.total ? pairsTable(preview, edit, change) : none);
    footer.hidden = !preview.total;
    const add = button(t("Add a pair", "添加问答"), () => edit(), { icon: "plus", look: "quiet" });
    fill(footer, h("div.grow", add), pager(preview, refresh));
  }

  return { element, refresh };
}

/**
 * @param {Preview} preview
 * @param {(request: string) => unknown} change
 */
function unsavedNotice({ added, changed, removed }, change) {
  if (!(added || changed || removed)) return null;
  const [a, c, r] = [added, changed, removed].map(count);
  const text = t(
    `Not saved yet: ${a} added, ${c} changed, ${r} removed. Unchanged questions keep their reviews.`,
    `尚未保存：新增 ${a}，修改 ${c}，删除 ${r}。未改动的问题保留其评审。`,
  );
  const discard = button(t("Discard", "放弃"), () => change("discard_pairs"));
  const save = button(t("Save pairs", "保存问答"), () => change("save_pairs"), { look: "primary" });
  return h("div.unsaved", notice(text, "warn", discard, save));
}

/**
 * @param {Preview} preview
 * @param {(pair: Pair) => unknown} edit
 * @param {(request: string, values: object) => unknown} change
 */
function pairsTable({ rows, complete, least }, edit, change) {
  /** @param {Pair} pair */
  function remove(pair) {
    const disabled = pair.expected !== null && complete <= least;
    return button(t("Delete", "删除"), () => change("remove_pair", { case_id: pair.id }), {
      icon: "trash",
      iconOnly: true,
      disabled,
      title: disabled ? t(`At least ${least} pairs must stay`, `至少保留 ${least} 条问答`) : undefined,
    });
  }
  const missing = () => badge(t("No expected answer", "缺少预期答案"), "warn");
  return table({
    label: t("Reference pairs", "参考问答"),
    rows,
    id: (pair) => pair.id,
    onopen: edit,
    columns: [
      { key: "question", label: t("Question", "问题"), grow: true, cell: (pair) => pair.question },
      {
        key: "expected",
        label: t("Expected answer", "预期答案"),
        grow: true,
        cell: (pair) => pair.expected ?? missing(),
      },
      { key: "delete", label: "", width: 46, cell: remove },
    ],
  });
}
