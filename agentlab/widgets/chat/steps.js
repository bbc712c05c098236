import { attempt, badge, disclosure, facts, notice, spinner } from "../base/controls.js";
import { fill, h, live } from "../base/dom.js";
import { duration } from "../base/format.js";
import { icon } from "../base/icons.js";
import { latestCall } from "../base/kernel.js";
import { t } from "../base/language.js";
import { markdown } from "../base/markdown.js";
import { kindMark } from "../explorer/kinds.js";
import { payloadSection } from "../explorer/span.js";

/** @typedef {"running" | "done" | "stopped" | "error"} State */

/**
 * `html` is what a model said before it called tools.
 * @typedef {Record<"id" | "kind" | "name" | "reasoning" | "html", string>
 *   & {parent: string | null, state: State, error: string | null, duration: number | null}} Step
 */

/** @typedef {{element: HTMLElement, inside?: HTMLElement, update: (step: Step) => void}} StepView */

/** The steps of a turn. Each is made once and then changed in place, so that it can be used while it runs. */
export function stepList() {
  const element = h("div.steps");
  /** @type {Map<string | null, StepView>} */
  const views = new Map();
  /** @param {Step[]} steps */
  function update(steps) {
    const ids = new Set(steps.map((step) => step.id));
    for (const [id, view] of views) if (!ids.has(id ?? "")) view.element.remove();
    /** @type {Map<HTMLElement, HTMLElement>} */
    const last = new Map();
    for (const step of steps) {
      const view = views.get(step.id) ?? (step.kind === "llm" ? thought() : callStep(step));
      const parent = (ids.has(step.parent ?? "") && views.get(step.parent)?.inside) || element;
      const before = last.get(parent);
      if (view.element.parentElement !== parent)
        before ? before.after(view.element) : parent.prepend(view.element);
      last.set(parent, view.element);
      views.set(step.id, view);
      view.update(step);
    }
  }
  return { element, update };
}

/**
 * A model's reasoning, open while it streams, and what it said on the way.
 * @returns {StepView}
 */
function thought() {
  const text = h("div.exact");
  const fold = disclosure(h("span.muted", t("Reasoning", "推理过程")), () => text, { class: "reasoning" });
  const said = h("div.said");
  const [drawText, drawSaid] = [
    live(text, String),
    live(said, (/** @type {string} */ html) => html && markdown(html)),
  ];
  let running = false;
  /** @param {Step} step */
  function update(step) {
    if (running !== (step.state === "running")) fold.open = !running;
    running = step.state === "running";
    fold.hidden = !step.reasoning;
    drawText(step.reasoning.trim());
    if (running) text.scrollTop = text.scrollHeight;
    drawSaid(step.html);
  }
  return { element: h("div.steps", fold, said), update };
}

/**
 * @param {Step} first
 * @returns {StepView}
 */
function callStep(first) {
  let step = first;
  const status = h("span.row.status");
  const inside = h("div.steps");
  const details = h("div.stack");
  const fetchStep = latestCall();
  const load = () =>
    attempt(details, async () => {
      const { inputs, outputs } = await fetchStep("step", { step_id: step.id });
      fill(
        details,
        step.error && notice(step.error),
        payloadSection(t("Input", "输入"), inputs),
        step.state === "done" && payloadSection(t("Output", "输出"), outputs),
        facts([[t("Duration", "耗时"), step.duration !== null && duration(step.duration)]]),
      );
    });
  /** @type {Record<string, string>} */
  const kinds = { agent: t("Sub-agent", "子智能体"), tool: t("Tool", "工具") };
  const summary = [
    kindMark(step.kind),
    h("span.muted.kind-name", kinds[step.kind] ?? step.kind),
    h("strong.clip", step.name),
    status,
  ];
  const element = disclosure(summary, () => h("div.stack", inside, details), {
    class: `step card ${step.kind === "agent" ? "sub-agent" : "tool-call"}`,
    ontoggle: (open) => open && load(),
  });
  const drawStatus = live(status, stepStatus);
  /** @param {Step} next */
  function update(next) {
    const ended = next.state !== step.state;
    step = next;
    drawStatus(step);
    if (ended && element.open) load();
  }
  return { element, inside, update };
}

/** @param {Step} step */
function stepStatus({ state, error, duration: taken }) {
  if (state === "running") return spinner();
  if (state === "stopped") return badge(t("Stopped", "已停止"));
  const mark = h("span.row.good.toned", { role: "img", ariaLabel: t("Done", "完成") }, icon("check"));
  return [
    state === "done" ? mark : badge(error ?? t("Error", "错误"), "bad", "alert"),
    h("span.muted.small.numeric", duration(taken)),
  ];
}
