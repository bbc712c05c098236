import { focused } from "../base/dom.js";
import { call } from "../base/kernel.js";
import { explorer } from "./view.js";

/**
 * Show a trace's explorer in place of `view`, until the user goes back. The widget must extend `Browsing`.
 * @param {HTMLElement} view
 * @param {string} traceId
 * @param {() => unknown} [onback]
 */
export async function openTrace(view, traceId, onback) {
  const trace = await call("open_trace", { trace_id: traceId });
  if (view.hidden) return;
  const origin = focused(view) ?? view;
  const element = explorer(trace, () => {
    view.hidden = false;
    (origin.isConnected ? origin : view).focus({ preventScroll: true });
    element.remove();
    onback?.();
  });
  view.after(element);
  element.focus({ preventScroll: true });
  view.hidden = true;
  element.scrollIntoView({ block: "nearest" });
}
