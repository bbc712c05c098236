import { badge, button, copyButton, notice, spinner } from "../base/controls.js";
import { h, live } from "../base/dom.js";
import { count } from "../base/format.js";
import { icon } from "../base/icons.js";
import { valueView } from "../base/json.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { markdown } from "../base/markdown.js";
import { stepList } from "./steps.js";

/** @typedef {{id: number, tool: string, reason: string | null, arguments: import("../base/json.js").Shown}} Approval */

/**
 * What `turn_view` sends.
 * @typedef {Record<"question" | "answer" | "html", string> & {error: [string, string] | null, traceId: string | null}
 *   & {state: import("./steps.js").State, steps: import("./steps.js").Step[], earlierSteps: number}
 *   & {approval: Approval | null, vote?: unknown}} Turn
 */

/**
 * A question and its answer, to be kept current with `update`.
 * @param {string} question
 * @param {{ask: (question: string) => unknown, explore: (traceId: string) => unknown}} actions
 */
export function turnView(question, { ask, explore }) {
  const steps = stepList();
  const [earlier, answer, ending] = [h("div.muted.small"), h("div.answer"), h("div.stack")];
  const drawEarlier = live(
    earlier,
    (/** @type {number} */ size) =>
      size > 0 && t(`${count(size)} earlier steps are in the trace.`, `更早的 ${count(size)} 步见追踪。`),
  );
  const drawAnswer = live(answer, (/** @type {string} */ html) => html && markdown(html));
  let text = "";

  /** @param {Pick<Turn, "state" | "error" | "traceId" | "approval" | "vote"> & {thinking: boolean}} turn */
  function endingOf({ state, error, traceId, approval, vote, thinking }) {
    if (approval) return approvalCard(approval);
    if (state === "running")
      return thinking && h("div.row.muted", { role: "status" }, spinner(), t("Thinking…", "思考中…"));
    /**
     * @param {boolean} value
     * @param {string} label
     */
    const thumb = (value, label) =>
      button(label, () => call("thumb", { trace_id: traceId, value: vote === value ? null : value }), {
        icon: value ? "thumbUp" : "thumbDown",
        iconOnly: true,
        pressed: vote === value,
      });
    return [
      state === "error" &&
        notice(
          error && t(...error),
          "bad",
          button(t("Try again", "重试"), () => ask(question), { icon: "refresh" }),
        ),
      h(
        "div.row.turn-actions",
        traceId && [thumb(true, t("Good answer", "回答得好")), thumb(false, t("Bad answer", "回答不好"))],
        text && copyButton(() => text, t("Copy the answer", "复制回答")),
        traceId &&
          button(t("Open trace", "打开追踪"), () => explore(traceId), { icon: "trace", look: "quiet" }),
        state === "stopped" && badge(t("Stopped", "已停止")),
      ),
    ];
  }
  const drawEnding = live(ending, endingOf);

  /** @param {Turn} turn */
  function update(turn) {
    const { state, error, traceId, approval, vote } = turn;
    text = turn.answer;
    drawEarlier(turn.earlierSteps);
    steps.update(turn.steps);
    drawAnswer(turn.html);
    const thinking = !text && !turn.steps.some((step) => step.state === "running");
    drawEnding({ state, error, traceId, approval, vote, thinking });
    element.ariaBusy = String(state === "running" && !approval);
  }
  const element = h(
    "article.turn.reports",
    h("div.question.exact", question),
    earlier,
    steps.element,
    answer,
    ending,
  );
  return { element, update };
}

/** @param {Approval} approval */
function approvalCard({ id, tool, reason, arguments: values }) {
  const decide = (/** @type {boolean} */ approved) => call("approve", { approval_id: id, approved });
  const choices = [
    button(t("Deny", "拒绝"), () => decide(false), { disabled: true }),
    button(t("Approve", "批准"), () => decide(true), { disabled: true, look: "primary" }),
  ];
  // The second half of a double click must not answer the request that follows.
  setTimeout(() => {
    for (const choice of choices) choice.disabled = false;
  }, 500);
  const title = t("Approval needed", "需要批准");
  return h(
    "section.card.stack.approval",
    { role: "alertdialog", ariaLabel: title },
    h("div.row", icon("lock"), h("strong", title), h("code.clip", tool)),
    reason && h("p.exact", reason),
    valueView(values),
    h("div.row.end", choices),
  );
}
