import { badge, button, facts } from "../base/controls.js";
import { h } from "../base/dom.js";
import { checkbox } from "../base/fields.js";
import { count, counted, time } from "../base/format.js";
import { icon } from "../base/icons.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { confirmed } from "../base/overlay.js";
import { kindName } from "./types.js";

/**
 * @typedef {object} Card
 * @property {string} name
 * @property {string} kind
 * @property {string} description
 * @property {string | null} model
 * @property {string | null} words The prompt or guidelines; null if only Python can edit them.
 * @property {import("./scale.js").Scale} scale
 * @property {boolean} enabled
 * @property {number} sample_rate
 * @property {string | null} where
 * @property {string} since
 * @property {number} taught
 * @property {"off" | "unwatched" | "blocked" | "failing" | "scoring" | "unknown"} status
 * @property {string | null} problem
 * @property {boolean} lacking This notebook does not have its model or its function.
 * @property {{scored: number, errors: number, last: string} | null} work
 */

/**
 * A share as a number of percent, without the noise of binary fractions.
 * @param {number} share
 */
export const asPercent = (share) => Number((share * 100).toPrecision(12));

/**
 * @param {Card} card
 * @param {boolean} writable
 * @param {(origin: Element) => unknown} edit
 */
export function scorerCard(card, writable, edit) {
  const { name, kind, work } = card;
  /** @param {Element} origin */
  async function remove(origin) {
    const text = t(
      "It will score no more traces. The scores that it gave stay.",
      "它将不再为追踪评分，已有的评分会保留。",
    );
    if (await confirmed(origin, t(`Delete ${name}?`, `删除 ${name}？`), text, t("Delete", "删除")))
      await call("delete", { name });
  }
  const disabled = !writable;
  const toggle = checkbox(
    t(`Score future traces with ${name}`, `用 ${name} 为后续追踪评分`),
    card.enabled,
    (enabled) => call("edit", { name, enabled }),
    { look: "switch", hideLabel: true, disabled },
  );
  const done = work && [
    t(`${count(work.scored)} scored`, `已评 ${count(work.scored)} 条`),
    work.errors > 0 && counted(work.errors, "error", "个错误"),
    t("last ", "最近 ") + time(work.last).slice(0, 16),
  ];
  return h(
    "article.card.stack.scorer",
    { ariaLabel: name },
    h(
      "header.row",
      h("h3.clip", { title: name }, name),
      h("span.grow.scorer-kind", badge(kindName(kind), "plain", kind === "code" ? "code" : "model")),
      toggle,
    ),
    card.description && h("p.muted.scorer-text", { title: card.description }, card.description),
    facts([
      [t("Future traces", "评估后续追踪"), card.enabled ? t("On", "开") : t("Off", "关")],
      [t("Sampling rate", "采样率"), `${asPercent(card.sample_rate)}%`],
      [t("Model", "模型"), card.model],
      [t("Labels", "标签"), card.scale.labels?.join(", ")],
      [t("Range", "范围"), card.scale.range?.join(" – ")],
      [t("Pass mark", "及格线"), card.scale.pass_mark],
      [t("Taught on", "已学习"), card.taught > 0 && counted(card.taught, "label", "条标注")],
      [t("Filter", "筛选条件"), card.where && h("code.scorer-text", { title: card.where }, card.where)],
    ]),
    status(card),
    h(
      "footer.row",
      h(
        "span.grow.muted.small",
        done ? done.filter(Boolean).join(" · ") : t("No traces scored yet", "尚未评分"),
      ),
      button(t(`Edit ${name}`, `编辑 ${name}`), edit, { icon: "edit", iconOnly: true, disabled }),
      button(t(`Delete ${name}`, `删除 ${name}`), remove, { icon: "trash", iconOnly: true, disabled }),
    ),
  );
}

/**
 * The switch says what is wanted. This says what is happening.
 * @param {Card} card
 */
function status({ status: now, problem, lacking, kind, model, enabled, since }) {
  const missing =
    lacking &&
    (kind === "code"
      ? t(
          "This notebook lacks its function: pass it in lab.watch(scorers=[...]).",
          "此笔记本没有它的函数，请传入 lab.watch(scorers=[...])。",
        )
      : t(
          `This notebook lacks the model “${model}”: add it with lab.add_model().`,
          `此笔记本没有模型“${model}”，请用 lab.add_model() 添加。`,
        ));
  const waiting = t(
    `Traces since ${time(since)} wait for a watcher.`,
    `${time(since)} 之后的追踪在等待监听。`,
  );
  /** @type {Record<Card["status"], [string, import("../base/icons.js").Icon, string, string | false | null]>} */
  const looks = {
    scoring: ["good", "check", t("Scoring new traces", "正在为新追踪评分"), null],
    unwatched: [
      "warn",
      "alert",
      t("Not running: nothing is watching", "未运行：没有进程在监听"),
      missing || waiting,
    ],
    blocked: ["bad", "alert", t("Not running: no watcher can run it", "未运行：监听进程无法运行它"), problem],
    failing: ["bad", "alert", t("Watched, but its last try failed", "正在监听，但最近一次评分失败"), problem],
    off: [
      "plain",
      "close",
      enabled ? t("Not running: it samples no traces", "未运行：采样率为 0") : t("Switched off", "已关闭"),
      null,
    ],
    unknown: ["plain", "alert", t("Cannot tell whether it is running", "无法确定是否在运行"), null],
  };
  const [tone, mark, title, detail] = looks[now];
  return h(
    "div.scorer-status",
    { class: tone, role: "status" },
    icon(mark),
    h("div.grow", h("strong", title), detail && h("div.small.scorer-text", { title: detail }, detail)),
  );
}
