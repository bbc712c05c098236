import { segmented } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { allValid, field, form, labelled, select } from "../base/fields.js";
import { length } from "../base/format.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";

/** @typedef {import("./card.js").Kind} Kind */
/** @typedef {{name: number, value: number, rationale: number}} Limits */

/**
 * What has been typed so far. `id` is that of the assessment being edited.
 * @typedef {Pick<import("./card.js").Card, "type" | "name" | "text" | "rationale" | "spanId">
 *   & {id: string | null, kind: Kind}} Draft
 */

const NUMBER = /^\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i;

/**
 * The form writes every change into `draft`, so that a form made from it later looks the same.
 * @param {Draft} draft
 * @param {object} options
 * @param {Limits} options.limits
 * @param {import("./card.js").Card} [options.original]
 * @param {{id: string, name: string}} [options.span] Offered as the subject, beside the whole trace.
 * @param {() => Promise<void>} options.save
 * @param {() => void} options.cancel
 */
export function assessmentForm(draft, { limits, original, span, save, cancel }) {
  /**
   * An imported text may be past the limit, and may stay as it is.
   * @param {"name" | "text" | "rationale"} key
   * @param {string} label
   * @param {import("../base/fields.js").FieldOptions} options
   */
  function bound(key, label, { limit, ...options }) {
    const allowed = limit && Math.max(limit, length(original?.[key] ?? ""));
    const oninput = (/** @type {string} */ text) => Object.assign(draft, { [key]: text });
    return field(label, { ...options, limit: allowed, value: draft[key], oninput });
  }

  const name = bound("name", t("Name", "名称"), {
    limit: limits.name,
    required: true,
    placeholder: draft.type === "feedback" ? "helpful" : "answer",
    suggestions: call("names", { group: draft.type }, { slow: true }),
    check: (text) =>
      text !== original?.name && text.includes(".") && t("A name cannot contain “.”", "名称不能包含“.”"),
  });
  const rationale = bound("rationale", t("Rationale", "理由"), {
    limit: limits.rationale,
    rows: 2,
    placeholder: t("Optional", "选填"),
  });

  const valuePlace = h("div");
  /** @type {import("../base/fields.js").Field | null} */
  let value = null;
  function drawValue() {
    const label = t("Value", "值");
    /** @param {string} text */
    const check = (text) =>
      !(NUMBER.test(text) && Number.isFinite(+text)) && t("Enter a number", "请输入数字");
    const shape = draft.kind === "number" ? { check } : { limit: limits.value, rows: 2 };
    value = draft.kind === "boolean" ? null : bound("text", label, { required: true, ...shape });
    /** @type {[string, string][]} */
    const answers = [
      ["true", t("Yes", "是")],
      ["false", t("No", "否")],
    ];
    const answer = () => segmented(label, answers, draft.text, (text) => Object.assign(draft, { text }));
    fill(valuePlace, value?.element ?? labelled(label, answer()));
  }
  drawValue();

  /** @type {[Kind, string][]} */
  const kinds = [
    ["boolean", t("Boolean", "布尔")],
    ["string", t("String", "文本")],
    ["number", t("Number", "数字")],
  ];
  if (original?.kind === "json") kinds.push(["json", "JSON"]);
  /** @type {Partial<Record<Kind, string>>} */
  const typed = { boolean: "true" };
  const kind = segmented(t("Type", "类型"), kinds, draft.kind, (chosen) => {
    typed[draft.kind] = draft.text;
    Object.assign(draft, { kind: chosen, text: typed[chosen] ?? "" });
    drawValue();
  });

  const about = t("Applies to", "评估对象");
  /** @type {[string, string][] | undefined} */
  const subjects = span && [
    ["", t("The whole trace", "整条追踪")],
    [span.id, t(`Span: ${span.name}`, `跨度：${span.name}`)],
  ];
  const subject =
    subjects &&
    select(about, subjects, draft.spanId ?? "", (id) => Object.assign(draft, { spanId: id || null }));

  const titles = draft.id
    ? { feedback: t("Edit feedback", "编辑反馈"), expectation: t("Edit expectation", "编辑期望") }
    : { feedback: t("New feedback", "新建反馈"), expectation: t("New expectation", "新建期望") };
  const element = form(
    [
      h("h3", titles[draft.type]),
      name.element,
      labelled(t("Type", "类型"), kind),
      valuePlace,
      rationale.element,
      subject && labelled(about, subject),
    ],
    { save: () => allValid(value ? [name, value, rationale] : [name, rationale]) && save(), cancel },
  );
  element.classList.add("card", "assessment-form");
  return element;
}
