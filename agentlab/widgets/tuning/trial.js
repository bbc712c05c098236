import { badge, button, disclosure, notice } from "../base/controls.js";
import { h } from "../base/dom.js";
import { count, NONE } from "../base/format.js";
import { t } from "../base/language.js";
import { table } from "../base/table.js";

/** @typedef {"better" | "unclear" | "too_few" | "worse" | "vetoed" | "unscored"} Finding */
/** @typedef {"baseline" | "candidate" | "low" | "high" | "n"} Figure */
/** @typedef {Record<Figure, number> & {name: string, scorer: boolean, graded: boolean, approved: number, fixed: number | null, broken: number | null}} Row */
/** @typedef {Record<"question" | "baseline" | "candidate" | "traceId", string> & {change: "fixed" | "broken" | "vetoed"}} Changed */
/** @typedef {{verdict: Finding, refused: boolean, message: string, rows: Row[], cases: Changed[], moreCases?: number}} Trial */

/**
 * The new version beside the current one.
 * @param {Trial} trial
 * @param {(traceId: string) => unknown} open
 */
export function trialView(trial, open) {
  const chinese = {
    better: "新版本在未见过的用例上明显更好。",
    unclear: "在未见过的用例上没有可测出的差异。",
    too_few: "用例太少，无法判断好坏。",
    worse: "新版本明显更差。",
    vetoed: "新版本触发了一票否决项。",
    unscored: `试运行无法评分。${trial.message}`,
  };
  const tone = trial.refused ? "bad" : trial.verdict === "better" ? "good" : "warn";
  const total = count(trial.cases.length + (trial.moreCases ?? 0));
  const cases = () =>
    h(
      "div.stack.changed",
      trial.cases.map((each) => changedCase(each, open)),
    );
  const first = trial.moreCases
    ? t(`, the first ${trial.cases.length} shown`, `，显示前 ${trial.cases.length} 个`)
    : "";
  return [
    notice(t(trial.message, chinese[trial.verdict]), tone),
    trial.rows.length > 0 && h("div.card.scroll", figures(trial.rows)),
    trial.cases.length > 0 &&
      disclosure(t(`Cases that changed: ${total}`, `有变化的用例：${total}`) + first, cases, {
        open: trial.refused,
      }),
  ];
}

/** @param {Row[]} rows */
function figures(rows) {
  /** @param {Row} row @param {number | null} value */
  const shown = (row, value) =>
    value === null ? NONE : row.graded ? value.toFixed(2) : `${Math.round(value * 100)}%`;
  /** @param {Row} row @param {number | null} value */
  const signed = (row, value) =>
    value === null ? NONE : (value > 0 ? "+" : "") + shown(row, value).replace("-", "−");
  /** @param {string} label @param {(row: Row) => string} cell */
  const column = (label, cell, width = 72) => ({ key: label, label, cell, width, numeric: true });
  /** @param {Row} row */
  const title = ({ name, scorer }) =>
    scorer
      ? name
      : name === "passed"
        ? t("Cases passed", "通过率")
        : t("Answers without a crash", "未崩溃的回答");
  const headings = [
    t("Cases that supplied no feedback", "未提供反馈的用例"),
    t("Cases marked good", "标记为好的用例"),
  ];
  return table({
    label: t("Trial", "试运行"),
    rows,
    id: (row) => `${row.approved}-${row.name}`,
    heading: (row, previous) => row.approved !== previous?.approved && h("strong", headings[row.approved]),
    columns: [
      {
        key: "name",
        label: t("Measure", "指标"),
        grow: true,
        cell: (row) => title(row),
      },
      column(t("Current", "当前"), (row) => shown(row, row.baseline)),
      column(t("New", "新版"), (row) => shown(row, row.candidate)),
      column(
        t("Change, 95% interval", "变化的 95% 区间"),
        (row) => `${signed(row, row.low)} … ${signed(row, row.high)}`,
        176,
      ),
      column(t("Fixed", "修复"), (row) => count(row.fixed), 60),
      column(t("Broken", "变差"), (row) => count(row.broken), 68),
      column(t("Cases", "用例"), (row) => count(row.n), 64),
    ],
  });
}

/**
 * @param {Changed} changed
 * @param {(traceId: string) => unknown} open
 */
function changedCase({ question, change, baseline, candidate, traceId }, open) {
  const label = { fixed: t("Fixed", "修复"), broken: t("Broken", "变差"), vetoed: t("Vetoed", "被否决") }[
    change
  ];
  const trace = button(t("Trace", "追踪"), () => open(traceId), {
    look: "link",
    icon: "trace",
    key: traceId,
  });
  return h(
    "div",
    h("div.row", badge(label, change === "fixed" ? "good" : "bad"), h("strong.grow.clip", question), trace),
    h("p.exact.muted", t(`Current: ${baseline}`, `当前：${baseline}`)),
    h("p.exact", t(`New: ${candidate}`, `新版：${candidate}`)),
  );
}
