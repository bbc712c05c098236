import { segmented } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { field, labelled } from "../base/fields.js";
import { t } from "../base/language.js";
import { isRubric } from "./types.js";

/** @typedef {{labels: string[] | null, range: [number, number] | null, pass_mark: number | null}} Scale */
/** @typedef {import("../base/fields.js").Field} Field */

/** NaN unless it is a number. An input method may type wide digits. @param {string} text */
const numberIn = (text) => (text.trim() ? Number(text.normalize("NFKC")) : Number.NaN);

/** @param {string} text */
const labelsIn = (text) =>
  text
    .split("\n")
    .map((label) => label.trim())
    .filter(Boolean);

/**
 * The fields that say what a judge's verdict may be, and which passes.
 * @param {() => string} kind The kind of judge that is chosen now.
 * @param {{kind: string, scale: Scale}} [card]
 */
export function scalePart(kind, card) {
  const own = card?.kind === "judge" ? card.scale : undefined;
  let verdict = own?.labels ? "labels" : own?.range ? "range" : "boolean";
  const valueIn = (/** @type {Field} */ { input }) => numberIn(input.value);

  /**
   * @param {string} label
   * @param {number | null | undefined} value
   * @param {(value: number) => string | false} check
   * @param {string} [placeholder] With one, it may be left empty.
   */
  const numeric = (label, value, check, placeholder) =>
    field(label, {
      value: String(value ?? ""),
      required: !placeholder,
      placeholder,
      check: (text) =>
        Number.isFinite(numberIn(text)) ? check(numberIn(text)) : t("Enter a number", "请输入数字"),
    });
  /** @type {(value: number, least: number, most: number) => string | false} */
  const within = (value, least, most) =>
    (value < least || value > most) && t(`Must be from ${least} to ${most}`, `须在 ${least} 到 ${most} 之间`);

  const passMark = t("Pass mark", "及格线");
  const low = numeric(t("Lowest", "最低分"), own?.range?.[0] ?? 1, () => false);
  const high = numeric(
    t("Highest", "最高分"),
    own?.range?.[1] ?? 5,
    (value) => value <= valueIn(low) && t("Must be above the lowest", "须大于最低分"),
  );
  const mark = numeric(
    passMark,
    own?.pass_mark,
    (value) => within(value, valueIn(low), valueIn(high)),
    t("None", "无"),
  );
  const rubricMark = numeric(
    passMark,
    own ? null : card?.scale.pass_mark,
    (value) => within(value, 0, 100),
    "60",
  );
  const labels = field(t("Labels, one on each line", "标签（每行一个）"), {
    value: own?.labels?.join("\n"),
    rows: 3,
    required: true,
    check: (text) =>
      new Set(labelsIn(text)).size < 2 && t("Give two or more different labels", "请给出至少两个不同的标签"),
  });

  /** @returns {Field[]} */
  const fields = () =>
    isRubric(kind())
      ? [rubricMark]
      : (kind() === "judge" && { labels: [labels], range: [low, high, mark] }[verdict]) || [];

  const title = t("Verdict", "评判结果");
  /** @type {[string, string][]} */
  const verdicts = [
    ["boolean", t("Yes or no", "是或否")],
    ["range", t("A number", "分数")],
    ["labels", t("A label", "标签")],
  ];
  const row = h("div.scorer-scale");
  const drawFields = () =>
    fill(
      row,
      fields().map((each) => each.element),
    );
  const choice = segmented(title, verdicts, verdict, (chosen) => {
    verdict = chosen;
    drawFields();
  });

  return {
    fields,
    draw() {
      drawFields();
      return [kind() === "judge" && labelled(title, choice), row];
    },
    /** @returns {Scale} */
    read() {
      const used = fields();
      const passing = [mark, rubricMark].find((each) => used.includes(each) && each.input.value.trim());
      return {
        labels: used.includes(labels) ? labelsIn(labels.input.value) : null,
        range: used.includes(low) ? [valueIn(low), valueIn(high)] : null,
        pass_mark: passing ? valueIn(passing) : null,
      };
    },
  };
}
