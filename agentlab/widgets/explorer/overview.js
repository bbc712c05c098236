import { badge, button, disclosure, notice, section, spinner } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { count, counted, duration } from "../base/format.js";
import { valueView } from "../base/json.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { kindMark } from "./kinds.js";
import { messageList } from "./messages.js";
import { payloadSection, spanBrief } from "./span.js";

/** @typedef {import("../base/json.js").Shown} Shown */
/** @typedef {import("./spans.js").Spans} Spans */

/**
 * @typedef {Record<"id" | "name" | "state", string>
 *   & Record<"request" | "response" | "inputs", Shown | null>
 *   & {error: string | null} & Record<"context" | "later", import("./messages.js").Chat | null>
 *   & {retrieved: {name: string, value: Shown}[]}} Exchange
 */

/** Steps that are drawn at first, so that the output is in sight, and on each request for more. */
const FIRST_STEPS = 8;
const MORE_STEPS = 100;

/**
 * @param {Exchange} exchange
 * @param {boolean} [whole] Open the rest of a logged conversation.
 */
export function inputSection({ id, request, context, later, retrieved, inputs }, whole = false) {
  /**
   * @param {string} label
   * @param {() => import("../base/dom.js").Child} content
   */
  const fold = (label, content, open = false) =>
    disclosure(h("span.muted.clip", label), content, { class: "context", open });
  const element = payloadSection(t("Input", "输入"), request);
  if (context) {
    const size = counted(context.earlier + context.messages.length, "message", "条消息");
    const label = t(`Context: ${size}`, `上下文：${size}`);
    element.append(fold(label, () => messageList(context, { trace_id: id, span_id: null, part: "inputs" })));
  }
  for (const { name, value } of retrieved) {
    element.append(fold(t(`Retrieved by ${name}`, `${name} 检索到的内容`), () => valueView(value)));
  }
  if (inputs) element.append(fold(t("All inputs", "全部输入"), () => valueView(inputs)));
  if (later) {
    const size = counted(later.earlier + later.messages.length, "message", "条消息");
    const label = t(`The conversation goes on: ${size}`, `后续对话：${size}`);
    element.append(
      fold(label, () => messageList(later, { trace_id: id, span_id: null, part: "outputs" }), whole),
    );
  }
  return element;
}

/** @param {Exchange} exchange */
export function outputSection({ response, error }) {
  const title = t("Output", "输出");
  return error
    ? section(title, [notice(error), response && valueView(response)])
    : payloadSection(title, response);
}

/**
 * The steps under the root. Each opens to its own steps, its input and its output.
 * @param {string} traceId
 * @param {Spans} spans
 */
export function callChain(traceId, spans) {
  const troubled = spans.withAncestors(spans.failed);

  /** @param {number} at */
  function step(at) {
    const inside = spans.steps(at).length;
    const failed = spans.failed.has(at);
    const summary = [
      kindMark(spans.kind[at]),
      h("span.clip", spans.name[at]),
      inside > 0 && h("span.faint.small.numeric", counted(inside, "step", "步")),
      troubled.has(at) &&
        (failed ? badge(t("Error", "错误"), "bad", "alert") : badge(t("Error inside", "内部有错误"), "warn")),
      h("span.grow"),
      spans.running.has(at) ? spinner() : h("span.muted.small.numeric", duration(spans.duration[at])),
    ];
    const content = async () => {
      const span = await call("span", { trace_id: traceId, span_id: spans.id[at] });
      return h(
        "div.stack",
        inside > 0 && h("div.card.chain", list(spans.steps(at))),
        spanBrief(traceId, span),
      );
    };
    return disclosure(summary, content, { class: "step" });
  }

  /**
   * @param {number[]} positions
   * @returns {HTMLElement[]}
   */
  function list(positions, size = FIRST_STEPS) {
    const rest = positions.slice(size);
    if (rest.length < 2) return positions.map(step);
    const label = t(
      `Show more steps (${count(rest.length)} left)`,
      `显示更多步骤（还有 ${count(rest.length)} 步）`,
    );
    /** @type {HTMLElement} */
    const more = h(
      "div.more-steps",
      button(label, () => fill(more, list(rest, MORE_STEPS)), { look: "link" }),
    );
    return [...positions.slice(0, size).map(step), more];
  }

  const hasOneRoot = spans.end[0] === spans.size && spans.size > 1;
  const steps = spans.steps(hasOneRoot ? 0 : -1);
  return section(t("Call chain", "调用链"), h("div.card.chain", list(steps)));
}
