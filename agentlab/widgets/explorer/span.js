import { badge, copyButton, empty, facts, notice, section, stateBadge, tabs } from "../base/controls.js";
import { h } from "../base/dom.js";
import { count, duration, money, time } from "../base/format.js";
import { valueView } from "../base/json.js";
import { t } from "../base/language.js";
import { kindMark } from "./kinds.js";
import { messageList } from "./messages.js";
import { recordView } from "./records.js";

/** @typedef {import("../base/json.js").Shown} Shown */
/** @typedef {{name: string, offset: number | null, exception: string, stack: string | null, attributes: Shown | null}} SpanEvent */

/**
 * What `payloads.span_details` sends.
 * @typedef {Record<"id" | "name" | "kind" | "state" | "started", string>
 *   & Record<"error" | "model", string | null>
 *   & Record<"duration" | "cost" | "inputTokens" | "outputTokens" | "cachedTokens", number | null>
 *   & Record<"inputs" | "outputs" | "attributes" | "laterEvents", Shown | null>
 *   & Record<"asked" | "answered", import("./messages.js").Chat | null>
 *   & {dropped: number, events: SpanEvent[], eventCount: number}
 *   & {record: import("./records.js").RecordCard | null}} Span
 */

/** @param {{inputTokens: number | null, outputTokens: number | null, cachedTokens?: number | null}} usage */
export function tokenSplit({ inputTokens, outputTokens, cachedTokens }) {
  if (inputTokens === null && outputTokens === null) return null;
  const [read, written] = [count(inputTokens), count(outputTokens)];
  const cached = cachedTokens ? t(` (${count(cachedTokens)} cached)`, `（缓存 ${count(cachedTokens)}）`) : "";
  return t(`${read} in${cached} · ${written} out`, `输入 ${read}${cached} · 输出 ${written}`);
}

/**
 * @param {Span} span
 * @param {string | null} [model]
 */
function spanFacts(span, model) {
  return facts([
    [t("Duration", "耗时"), duration(span.duration)],
    [t("Started", "开始时间"), h("span", { title: time(span.started) }, time(span.started).slice(11))],
    [t("Model", "模型"), model],
    [t("Tokens", "Token 数"), tokenSplit(span)],
    [t("Cost", "费用"), span.cost !== null && money(span.cost)],
  ]);
}

/** @param {Span} span */
function problems({ error, dropped }) {
  const lost = t(
    `Incomplete: the source dropped ${count(dropped)} of this span's fields.`,
    `不完整：来源丢弃了此跨度的 ${count(dropped)} 个字段。`,
  );
  return [error && notice(error), dropped > 0 && notice(lost, "warn")];
}

/**
 * @param {Shown | null} value
 * @param {string} title
 */
export function payloadSection(title, value) {
  return section(title, value ? valueView(value) : h("p.faint", t("Nothing recorded", "无记录")));
}

/**
 * The input and the output, as messages where they are a chat.
 * @param {string} traceId
 * @param {Span} span
 * @param {number} [last] How many messages of each to draw at first.
 */
function conversation(traceId, span, last) {
  /**
   * @param {string} title
   * @param {Span["asked"]} chat
   * @param {"inputs" | "outputs"} part
   */
  const side = (title, chat, part) =>
    chat
      ? section(title, messageList(chat, { trace_id: traceId, span_id: span.id, part }, last))
      : payloadSection(title, span[part]);
  return [
    side(t("Input", "输入"), span.asked, "inputs"),
    side(t("Output", "输出"), span.answered, "outputs"),
  ];
}

/**
 * What a step of the call chain opens to.
 * @param {string} traceId
 * @param {Span} span
 */
export function spanBrief(traceId, span) {
  return h("div.stack", spanFacts(span, span.model), problems(span), conversation(traceId, span, 2));
}

/** @param {SpanEvent} event */
function eventView({ name, offset, exception, stack, attributes }) {
  return h(
    "article.stack.card.event",
    h(
      "div.row",
      h("strong.clip.grow", name),
      offset !== null && h("span.muted.small", `${offset < 0 ? "−" : "+"}${duration(Math.abs(offset))}`),
    ),
    exception && notice(exception),
    stack &&
      h(
        "div.copyable",
        h("pre.stack-trace.exact", stack),
        copyButton(() => stack),
      ),
    attributes && valueView(attributes),
  );
}

/**
 * Everything in one span.
 * @param {string} traceId
 * @param {Span} span
 * @param {{selected?: string, onchange: (key: string) => void}} tab
 */
export function spanView(traceId, span, tab) {
  const { record } = span;
  const pages = [
    record && {
      key: "record",
      label: t("Record", "记录"),
      content: () => h("div.card", recordView(record, { open: true })),
    },
    (span.asked || span.answered) && {
      key: "chat",
      label: t("Chat", "对话"),
      content: () => conversation(traceId, span),
    },
    {
      key: "payloads",
      label: t("Inputs and outputs", "输入与输出"),
      content: () => [
        payloadSection(t("Inputs", "输入"), span.inputs),
        payloadSection(t("Outputs", "输出"), span.outputs),
      ],
    },
    {
      key: "attributes",
      label: t("Attributes", "属性"),
      content: () =>
        span.attributes ? valueView(span.attributes) : empty("tag", t("No attributes", "没有属性")),
    },
    {
      key: "events",
      label: [
        t("Events", "事件"),
        span.eventCount > 0 && badge(count(span.eventCount), span.error ? "bad" : "plain"),
      ],
      content: () => [
        ...span.events.map(eventView),
        span.laterEvents && payloadSection(t("Later events", "后续事件"), span.laterEvents),
        !span.eventCount && empty("clock", t("No events", "没有事件")),
      ],
    },
  ];
  const { bar, panel } = tabs(
    pages.filter((page) => page !== null),
    tab,
  );
  panel.classList.add("stack", "padded");
  const title = h(
    "div.row",
    kindMark(span.kind),
    h("h3.clip", { title: span.name }, span.name),
    h("span.muted.small.clip", { title: span.model ?? "" }, span.model ?? span.kind),
    span.state !== "OK" && stateBadge(span.state),
    h("span.grow"),
    h("code.faint.clip.identifier", span.id),
    copyButton(() => span.id, t("Copy the span id", "复制跨度 ID")),
  );
  return [h("div.stack.span-head", title, spanFacts(span), problems(span)), bar, panel];
}
