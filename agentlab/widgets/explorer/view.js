import { SOURCE_ICONS, valueBadge } from "../assessments/card.js";
import { assessmentPanel } from "../assessments/panel.js";
import { attempt, badge, button, copyButton, facts, section, stateBadge, tabs } from "../base/controls.js";
import { fill, h, onKeys } from "../base/dom.js";
import { count, duration, money, time } from "../base/format.js";
import { icon } from "../base/icons.js";
import { call, latestCall } from "../base/kernel.js";
import { t } from "../base/language.js";
import { callChain, inputSection, outputSection } from "./overview.js";
import { recordSection, rejectButton } from "./records.js";
import { spanView, tokenSplit } from "./span.js";
import { Spans } from "./spans.js";
import { timeline } from "./timeline.js";

/** @typedef {import("../assessments/panel.js").Assessed} Assessed */

/**
 * What `Browsing._explored` sends.
 * @typedef {import("./overview.js").Exchange
 *   & Record<"tokens" | "inputTokens" | "outputTokens" | "cost" | "duration", number | null>
 *   & Record<"version" | "session" | "user" | "run", string | null>
 *   & {started: string, incomplete: boolean, stored: boolean, tags: Record<string, unknown>}
 *   & {spans: import("./spans.js").Columns, assessments: Assessed}
 *   & {records: import("./records.js").Records}} Trace
 */

/**
 * Where the reader was, kept from one trace to the next.
 * @type {{tab?: string, spanTab?: string, editor: boolean}}
 */
const place = { editor: true };

/**
 * @param {Trace} first
 * @param {() => void} [onback] Adds a Back button, which Escape presses too.
 */
export function explorer(first, onback) {
  const element = h("div.explorer", { tabIndex: -1 });
  /** @type {string | undefined} */
  let spanId;

  /** @param {Trace} trace */
  function draw(trace) {
    const spans = new Spans(trace.spans);
    const { writable, limits } = trace.assessments;
    const refresh = async () => draw(await call("open_trace", { trace_id: trace.id }));
    const labels = h("div.row.wrap");
    const showLabels = (/** @type {Assessed} */ assessed) => fill(labels, labelChips(assessed));
    showLabels(trace.assessments);
    const editor = assessmentPanel(trace.assessments, {
      spanName: (id) => spans.name[spans.position.get(id) ?? -1],
      currentSpan: () => (place.tab === "details" ? spanId : undefined),
      onchange: showLabels,
    });
    editor.element.hidden = !place.editor;

    /** @type {[string, string][]} */
    const tags = Object.entries(trace.tags).map(([name, value]) => [name, String(value)]);
    const overview = () =>
      h(
        "div.stack.padded.scroll.overview",
        inputSection(trace),
        recordSection(trace.id, trace.records, writable && refresh),
        callChain(trace.id, spans),
        outputSection(trace),
        section(t("Assessments", "评估"), labels),
        tags.length > 0 && section(t("Tags", "标签"), facts(tags)),
      );
    const { bar, panel } = tabs(
      [
        { key: "overview", label: t("Overview", "概览"), content: overview },
        {
          key: "details",
          label: t("Details and timeline", "详情与时间线"),
          content: () => details(trace, spans),
        },
      ],
      { selected: place.tab, onchange: (tab) => Object.assign(place, { tab }) },
    );

    /** @param {HTMLButtonElement} toggle */
    const toggleEditor = (toggle) => {
      place.editor = !place.editor;
      editor.element.hidden = !place.editor;
      toggle.ariaPressed = String(place.editor);
    };
    const lost = t(
      "Some attributes, events or payloads were dropped, or some calls have no usage",
      "部分属性、事件或内容被丢弃，或部分调用缺少用量",
    );
    const title = h(
      "div.row",
      onback && button(t("Back", "返回"), onback, { icon: "back", iconOnly: true }),
      h("h2.clip", { title: trace.name }, trace.name),
      stateBadge(trace.state),
      trace.incomplete && Object.assign(badge(t("Incomplete", "不完整"), "warn", "alert"), { title: lost }),
      h("span.grow"),
      h("code.faint.clip.identifier", trace.id),
      copyButton(() => trace.id, t("Copy the trace id", "复制追踪 ID")),
      writable && rejectButton(trace.id, limits.rationale, refresh),
      trace.stored && button(t("Refresh", "刷新"), refresh, { icon: "refresh", iconOnly: true }),
      button(t("Assessment editor", "评估编辑器"), toggleEditor, {
        icon: "tag",
        iconOnly: true,
        pressed: place.editor,
      }),
    );
    fill(
      element,
      h("header.explorer-head", title, traceFacts(trace)),
      h("div.assessed", h("div.explorer-main", bar, panel), editor.element),
    );
  }

  /**
   * @param {Trace} trace
   * @param {Spans} spans
   */
  function details(trace, spans) {
    const pane = h("div.span-pane.scroll.reports");
    const fetchSpan = latestCall();
    /** @param {number} at */
    async function show(at) {
      spanId = spans.id[at];
      pane.ariaBusy = "true";
      const span = await fetchSpan("span", { trace_id: trace.id, span_id: spanId });
      const onchange = (/** @type {string} */ spanTab) => Object.assign(place, { spanTab });
      fill(pane, spanView(trace.id, span, { selected: place.spanTab, onchange }));
      pane.scrollTop = 0;
      pane.ariaBusy = null;
    }
    const initial = spans.position.get(spanId ?? "") ?? 0;
    attempt(pane, () => show(initial));
    return h("div.details", timeline(trace.id, spans, initial, show), pane);
  }

  if (onback) onKeys(element, { Escape: (event) => event.target instanceof HTMLInputElement || onback() });
  draw(first);
  return element;
}

/** @param {Trace} trace */
function traceFacts(trace) {
  const split = tokenSplit(trace);
  /** @param {string | null} text */
  const short = (text) => text && h("div.clip", { title: text }, text);
  return facts([
    [t("Duration", "耗时"), duration(trace.duration)],
    [t("Tokens", "Token 数"), [count(trace.tokens), split && h("span.aside", split)]],
    [t("Cost", "费用"), money(trace.cost)],
    [t("Request time", "请求时间"), time(trace.started)],
    [t("Version", "版本"), short(trace.version)],
    [t("Session", "会话"), short(trace.session)],
    [t("User", "用户"), short(trace.user)],
    [t("Run", "运行"), short(trace.run)],
  ]);
}

/** @param {Assessed} assessed */
function labelChips({ cards }) {
  if (!cards.length) return h("p.faint", t("None yet", "暂无"));
  return cards.map((card) =>
    h(
      "span.row.label-chip",
      { title: card.rationale },
      icon(card.type === "expectation" ? "flag" : SOURCE_ICONS[card.source]),
      h("span.clip", card.name),
      valueBadge(card),
    ),
  );
}
