// Cards for tickets, context snapshots, gateway calls, decisions, validations and rejections.
import { badge, button, disclosure, facts, notice, section } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { allValid, field, form, labelled, select } from "../base/fields.js";
import { count } from "../base/format.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { dialog } from "../base/overlay.js";
import { kindMark } from "./kinds.js";

/** @typedef {[english: string, chinese: string]} Label */
/** @typedef {{tone: import("../base/controls.js").Tone, text: Label}} Mark */

/**
 * A `Card` of `agentlab.operations.cards`, which decides what each kind of record shows.
 * @typedef {{kind: string, task_id: string | null, heading: Label, title: string, badge: Mark | null}
 *   & {alerts: Mark[], fields: [Label, string | string[]][]}} RecordCard
 */

/** @typedef {{cards: RecordCard[], left: number}} Records */

/**
 * @param {RecordCard} card
 * @param {{open?: boolean, action?: import("../base/dom.js").Child}} [options]
 */
export function recordView(card, { open = card.kind === "task" || card.kind === "rejection", action } = {}) {
  const summary = [
    kindMark(card.kind),
    h("span.muted.small.record-kind", t(...card.heading)),
    h("span.clip.grow", { title: card.title }, card.title),
    card.badge && badge(t(...card.badge.text), card.badge.tone),
  ];
  /** @param {string | string[]} value */
  const text = (value) =>
    Array.isArray(value)
      ? h(
          "ul",
          value.map((item) => h("li", item)),
        )
      : value;
  const body = () =>
    h(
      "div.stack",
      card.title.length > 40 && h("p.exact", card.title),
      card.alerts.map((alert) => notice(t(...alert.text), alert.tone)),
      facts(card.fields.map(([label, value]) => [t(...label), text(value)])),
      action && h("div", action),
    );
  return disclosure(summary, body, { class: "step record", open: open || card.alerts.length > 0 });
}

/**
 * @param {string} traceId
 * @param {Records} records
 * @param {(() => unknown) | false} onchange False where nothing may be changed.
 */
export function recordSection(traceId, records, onchange) {
  /** @param {RecordCard} card */
  function view(card) {
    const withdraw = () =>
      call("withdraw", { trace_id: traceId, task_id: card.task_id }).then(onchange || null);
    const action =
      onchange && card.kind === "rejection" && button(t("Withdraw", "撤回"), withdraw, { icon: "undo" });
    return recordView(card, { action });
  }
  /**
   * @param {Records} batch
   * @param {number} start
   * @returns {HTMLElement[]}
   */
  function list({ cards, left }, start) {
    if (!left) return cards.map(view);
    const next = start + cards.length;
    const showMore = async () =>
      fill(more, list(await call("records", { trace_id: traceId, start: next }), next));
    const label = t(`Show more records (${count(left)} left)`, `显示更多记录（还有 ${count(left)} 条）`);
    /** @type {HTMLElement} */
    const more = h("div.more-steps", button(label, showMore, { look: "link" }));
    return [...cards.map(view), more];
  }
  return records.cards.length > 0 && section(t("Record", "运行记录"), h("div.card.chain", list(records, 0)));
}

/**
 * @param {string} traceId
 * @param {number} limit Of the reason, in characters.
 * @param {() => unknown} onchange
 */
export function rejectButton(traceId, limit, onchange) {
  /** @param {HTMLElement} origin */
  async function ask(origin) {
    /** @type {{causes: Record<string, Label>, tasks: [string, string][]}} */
    const { causes, tasks } = await call("rejection_choices", { trace_id: traceId });
    const reason = field(t("Reason", "原因"), { required: true, limit, rows: 3 });
    const expected = field(t("Expected result", "期望结果"), { rows: 2, placeholder: t("Optional", "选填") });
    const [causeLabel, taskLabel] = [t("Cause", "归因"), t("Task", "任务")];
    /** @type {[string, string][]} */
    const named = Object.entries(causes).map(([key, label]) => [key, t(...label)]);
    const cause = select(causeLabel, [["", t("Not sure", "不确定")], ...named], "");
    const task = tasks.length > 1 && select(taskLabel, tasks, "");
    const save = async () => {
      if (!allValid([reason])) return;
      await call("reject", {
        trace_id: traceId,
        reason: reason.input.value,
        cause: cause.value || null,
        expected: expected.input.value || null,
        task_id: task ? task.value : null,
      });
      element.close();
      await onchange();
    };
    const effect = t(
      "It is noted on the trace, and joins the failure library and the regression dataset.",
      "将记入此追踪，并加入失败库和回归数据集。",
    );
    const content = [
      h("p.muted", effect),
      task && labelled(taskLabel, task),
      reason.element,
      labelled(causeLabel, cause),
      expected.element,
    ];
    const element = dialog(
      origin,
      t("Reject this result", "驳回此结果"),
      form(content, { save, cancel: () => element.close(), label: t("Reject", "驳回") }),
    );
    reason.input.focus();
  }
  return button(t("Reject", "驳回"), ask, { icon: "thumbDown", look: "quiet" });
}
