import { badge } from "../base/controls.js";
import { h } from "../base/dom.js";
import { count, counted, NONE } from "../base/format.js";
import { t } from "../base/language.js";

/** @typedef {{low: number | null, high: number | null}} Interval */

/**
 * @typedef {Interval & {scorer: string, mean: number | null, n: number, errors: number}
 *   & {not_applicable: number, kind: string | null, version: string}} Score
 */

/**
 * @typedef {object} Run
 * @property {string} run_id
 * @property {string} name
 * @property {string} created
 * @property {string | null} version
 * @property {string | null} agent
 * @property {string | null} dataset
 * @property {number | null} dataset_version
 * @property {string | null} color
 * @property {"running" | "interrupted" | "finished"} state
 * @property {boolean} rescored
 * @property {number} trials
 * @property {number} done
 * @property {number} total
 * @property {Partial<Interval & {cases: number, crashes: number, undecided: number, pass_rate: number | null}>} totals
 * @property {Score[]} scores
 */

const decimal = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
const number = (value) => (Math.abs(value) >= 1000 ? count(Math.round(value)) : decimal.format(value));

/**
 * One failure among thousands must not round to 100%.
 * @param {number} share
 */
function percent(share) {
  const text = (share * 100).toFixed(1);
  if (text === "100.0") return share < 1 - 1e-9 ? ">99.9%" : "100%";
  if (text === "0.0") return share > 1e-9 ? "<0.1%" : "0%";
  return `${text}%`;
}

/**
 * A mean beside its interval, above what it rests on.
 * @param {string} mean
 * @param {Partial<Interval>} interval
 * @param {(value: number) => string} format
 * @param {import("../base/dom.js").Child[]} notes
 */
function figure(mean, { low, high }, format, notes) {
  const range =
    low != null &&
    high != null &&
    (format === percent
      ? `${format(low).replace("%", "")}–${format(high)}`
      : `[${format(low)}, ${format(high)}]`);
  const title = t("95% interval", "95% 置信区间");
  return h(
    "div.figure",
    h("div", h("strong", mean), range && [" ", h("span.muted.small", { title }, range)]),
    h(
      "div.figure-notes",
      notes.filter(Boolean).map((note) => h("span", note)),
    ),
  );
}

/**
 * @param {Score} score
 * @param {boolean} [versioned] Name the scorer's version, because it is not the same in every run.
 */
export function scoreFigure(score, versioned) {
  const format = score.kind === "boolean" ? percent : number;
  const nothing = score.kind === "label" ? t("Labels", "标签") : NONE;
  const errors = counted(score.errors, "error", "个错误");
  const skipped = count(score.not_applicable);
  const differs = t(
    "The scorer's version. It differs between these runs.",
    "评分器版本，在这些运行之间不一致。",
  );
  return figure(score.mean === null ? nothing : format(score.mean), score, format, [
    h("span", { title: t("Cases with a score", "有评分的用例数") }, `n = ${count(score.n)}`),
    score.errors ? h("span.warn.toned", errors) : errors,
    score.not_applicable > 0 && t(`${skipped} n/a`, `${skipped} 个不适用`),
    versioned && h("span", { title: differs }, `#${score.version.slice(0, 6)}`),
  ]);
}

/** @param {Run} run */
export function passFigure({ totals }) {
  const { pass_rate: rate, crashes, undecided } = totals;
  if (rate == null) return null;
  return figure(percent(rate), totals, percent, [
    h(
      "span",
      { class: crashes ? "bad toned" : "" },
      t(`${count(crashes)} crashed`, `${count(crashes)} 次崩溃`),
    ),
    Boolean(undecided) &&
      h("span.warn.toned", t(`${count(undecided)} undecided`, `${count(undecided)} 次未判定`)),
  ]);
}

/**
 * How much a run holds, or how far an unfinished one has come.
 * @param {Run} run
 */
export function extent({ state, done, total, totals, trials, rescored }) {
  const progress = `${count(done)} / ${count(total)}`;
  if (state === "running") return badge(`${t("Running", "运行中")} ${progress}`, "accent");
  if (state === "interrupted") return badge(`${t("Interrupted", "已中断")} ${progress}`, "warn");
  const size =
    counted(totals.cases ?? 0, "case", "个用例") + (trials > 1 ? ` × ${counted(trials, "trial", "次")}` : "");
  const text = size + (rescored ? t(" · rescored", " · 重新评分") : "");
  return h("div.muted.small.clip", { title: text }, text);
}
