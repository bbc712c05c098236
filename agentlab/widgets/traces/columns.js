import { verdictBadge } from "../assessments/card.js";
import { button, section, stateBadge } from "../base/controls.js";
import { h } from "../base/dom.js";
import { checkbox } from "../base/fields.js";
import { count, duration, money, time } from "../base/format.js";
import { t } from "../base/language.js";

/** @typedef {Record<string, any>} Row A trace's values, by column. */
/** @typedef {import("../base/table.js").Column<Row>} Column */
/** @typedef {"text" | "number" | "boolean" | "time"} Kind */
/** @typedef {Omit<Column, "key" | "cell"> & {format?: (value: any) => import("../base/dom.js").Child}} Look */

/** @returns {Record<string, Look>} In the order of the table. */
function standard() {
  const counts = { numeric: true, format: count };
  return {
    trace_id: { label: t("Trace id", "追踪 ID"), width: 88 },
    request: { label: t("Request", "请求"), width: 190, grow: true },
    response: { label: t("Response", "响应"), width: 190, grow: true },
    state: { label: t("State", "状态"), width: 84, format: stateBadge },
    duration_ms: { label: t("Execution time", "执行时间"), width: 118, numeric: true, format: duration },
    tokens: { label: t("Tokens", "Token 数"), width: 82, ...counts },
    request_time: { label: t("Request time", "请求时间"), width: 164, format: time },
    version: { label: t("Version", "版本"), width: 84 },
    session_id: { label: t("Session", "会话") },
    user_id: { label: t("User", "用户"), width: 96 },
    name: { label: t("Name", "名称") },
    run_name: { label: t("Run name", "运行名称") },
    source: { label: t("Source", "来源") },
    cost: { label: t("Cost", "费用"), width: 88, numeric: true, format: money },
    input_tokens: { label: t("Input tokens", "输入 Token"), ...counts },
    output_tokens: { label: t("Output tokens", "输出 Token"), ...counts },
    span_count: { label: t("Spans", "跨度数"), width: 80, ...counts },
    error_spans: { label: t("Failed spans", "出错跨度数"), ...counts },
  };
}

/** @returns {Record<string, {title: string, icon: import("../base/icons.js").Icon}>} */
function groups() {
  return {
    feedback: { title: t("Feedback", "反馈"), icon: "person" },
    scores: { title: t("Scores", "评分"), icon: "model" },
    expectations: { title: t("Expectations", "期望"), icon: "flag" },
    tags: { title: t("Tags", "标签"), icon: "tag" },
  };
}

/**
 * The fields that a user can pick, under their headings.
 * @param {Record<string, Kind>} fields
 * @returns {[string, Column[]][]}
 */
export function fieldGroups(fields) {
  const keys = Object.keys(fields);
  /** @type {[string, string[]][]} */
  const labels = Object.entries(groups()).map(([group, { title }]) => [
    title,
    keys.filter((key) => key.startsWith(`${group}.`)),
  ]);
  labels.unshift([t("Trace", "追踪"), Object.keys(standard())]);
  return labels
    .filter(([, found]) => found.length)
    .map(([title, found]) => [title, found.map((key) => column(key, fields[key]))]);
}

/**
 * @param {string} key A column of the traces frame, or a label such as `scores.safety`.
 * @param {Kind | undefined} kind
 * @returns {Column}
 */
export function column(key, kind) {
  const [group] = key.split(".");
  const name = key.slice(group.length + 1);
  const judged = group === "feedback" || group === "scores";
  /** @type {Look} */
  const look = standard()[key] ?? {
    label: name || key,
    title: key,
    icon: groups()[group]?.icon,
    width: Math.min(170, Math.max(kind === "text" ? 130 : 84, 56 + 7 * name.length)),
    numeric: kind === "number",
    format: (value) => (judged && typeof value === "boolean" ? verdictBadge(value) : plain(value)),
  };
  const { format = plain, ...rest } = look;
  return { key, ...rest, sortable: true, cell: (row) => (row[key] === null ? null : format(row[key])) };
}

/** @param {unknown} value */
function plain(value) {
  return typeof value === "number" && !Number.isInteger(value)
    ? String(Number(value.toPrecision(6)))
    : String(value);
}

/**
 * @param {Record<string, Kind>} fields
 * @param {string[]} shown
 * @param {(columns: string[] | null) => Promise<unknown>} choose Null asks for the defaults.
 * @param {() => void} close
 */
export function columnChooser(fields, shown, choose, close) {
  const order = fieldGroups(fields).flatMap(([, columns]) => columns.map(({ key }) => key));
  let chosen = shown;
  /**
   * @param {string} key
   * @param {boolean} wanted
   */
  function toggle(key, wanted) {
    chosen = chosen.filter((each) => each !== key);
    const before = chosen.findLastIndex((each) => order.indexOf(each) < order.indexOf(key));
    if (wanted) chosen.splice(before + 1, 0, key);
    return choose(chosen);
  }
  /** @param {Column} each */
  const box = ({ key, label }) =>
    checkbox(label, shown.includes(key), (on) => toggle(key, on), { key, disabled: key === "trace_id" });
  return [
    ...fieldGroups(fields).map(([title, columns]) =>
      section(title, h("div.column-choices", columns.map(box))),
    ),
    h(
      "div",
      button(t("Reset", "恢复默认"), () => choose(null).then(close), { look: "link" }),
    ),
  ];
}
