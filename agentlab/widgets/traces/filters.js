import { button } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { allValid, field, form, labelled, select } from "../base/fields.js";
import { time } from "../base/format.js";
import { t } from "../base/language.js";
import { column, fieldGroups } from "./columns.js";

/** @typedef {import("./columns.js").Kind} Kind */
/** @typedef {{field: string, kind: Kind, operator: string, value: string}} Condition */

/** @type {Record<Kind, string[]>} */
const OPERATORS = {
  text: ["contains", "=", "!="],
  number: [">", ">=", "<", "<=", "=", "!="],
  boolean: ["="],
  time: [">=", "<"],
};

/** @param {string} operator */
function operatorLabel(operator) {
  const words = {
    contains: t("contains", "包含"),
    "is null": t("is empty", "为空"),
    "is not null": t("is not empty", "不为空"),
  };
  return { ...words, "!=": "≠", ">=": "≥", "<=": "≤" }[operator] ?? operator;
}

/**
 * @param {string} key
 * @param {Kind} kind
 * @returns {[string, string][] | undefined} The values of a field that has few.
 */
function knownValues(key, kind) {
  if (kind === "boolean")
    return [
      ["true", t("Yes", "是")],
      ["false", t("No", "否")],
    ];
  if (key === "state")
    return [
      ["ERROR", t("Error", "错误")],
      ["OK", t("OK", "成功")],
      ["IN_PROGRESS", t("In progress", "进行中")],
    ];
}

/**
 * A form that picks a field, an operator and a value.
 * @param {Record<string, Kind>} fields
 * @param {(condition: Condition) => Promise<unknown>} add
 */
export function conditionForm(fields, add) {
  const [fieldLabel, operatorName, valueLabel] = [
    t("Field", "字段"),
    t("Operator", "运算符"),
    t("Value", "值"),
  ];
  const chosen = select(fieldLabel, [], "", drawRest);
  for (const [label, columns] of fieldGroups(fields)) {
    const text = (/** @type {import("./columns.js").Column} */ each) =>
      each.key === "duration_ms" ? `${each.label} (ms)` : each.label;
    chosen.append(
      h(
        "optgroup",
        { label },
        columns.map((each) => h("option", { value: each.key }, text(each))),
      ),
    );
  }
  chosen.value = "state";
  const rest = h("div.contents");
  /** @type {() => Condition | false} */
  let read;

  function drawRest() {
    const kind = fields[chosen.value];
    const known = knownValues(chosen.value, kind);
    const operators = [
      ...OPERATORS[kind].filter((each) => !known || each !== "contains"),
      "is not null",
      "is null",
    ];
    const operator = select(
      operatorName,
      operators.map((each) => [each, operatorLabel(each)]),
      "",
      () => {
        place.hidden = operator.value.startsWith("is ");
      },
    );
    const check = (/** @type {string} */ text) =>
      kind === "number" && !Number.isFinite(+text) && t("Enter a number", "请输入数字");
    const typed = field(valueLabel, { required: true, check });
    if (kind === "time") typed.input.setAttribute("type", "datetime-local");
    const picked = known && select(valueLabel, known, "");
    const place = picked ? labelled(valueLabel, picked) : typed.element;
    fill(rest, labelled(operatorName, operator), place);
    read = () => {
      if (!place.hidden && !picked && !allValid([typed])) return false;
      const text = place.hidden ? "" : (picked ?? typed.input).value;
      const value = kind === "time" && text ? new Date(text).toISOString() : text;
      return { field: chosen.value, kind, operator: operator.value, value };
    };
  }
  drawRest();
  const save = () => {
    const condition = read();
    return condition && add(condition);
  };
  const element = form([labelled(fieldLabel, chosen), rest], { save, label: t("Apply", "应用"), failed: "" });
  element.classList.add("condition-form");
  return element;
}

/**
 * @param {Condition} condition
 * @param {() => unknown} remove
 */
export function conditionChip({ field: key, kind, operator, value }, remove) {
  const known = knownValues(key, kind)?.find(([each]) => each === value)?.[1];
  const shown = known ?? (kind === "time" && value ? time(value) : value);
  const text =
    `${key.includes(".") ? key : column(key, kind).label} ${operatorLabel(operator)} ${shown}`.trim();
  return h(
    "span.row.condition",
    h("span.clip", { title: text }, text),
    button(t(`Remove ${text}`, `移除 ${text}`), remove, { icon: "close", iconOnly: true }),
  );
}
