import { spinner } from "./controls.js";
import { h } from "./dom.js";
import { connect, on, state } from "./kernel.js";
import { setLanguage, t } from "./language.js";

/**
 * The default export of a widget's script.
 * @param {(root: HTMLElement, state: any, signal: AbortSignal) => void} draw Fills `root`, once for each view.
 * @returns {import("@anywidget/types").AnyWidget<{_state: string, _language: string}>}
 */
export function defineWidget(draw) {
  return {
    initialize({ model }) {
      setLanguage(model.get("_language"));
      connect(model);
    },
    render({ el, signal }) {
      const root = h("div.root", { tabIndex: -1 });
      const busy = t("Waiting for the kernel, which is busy…", "内核正忙，等待中…");
      const waiting = h("div.waiting", { role: "status", hidden: true }, spinner(), busy);
      const frame = h("div.frame", { lang: t("en", "zh-CN"), tabIndex: -1 }, root, waiting);
      // A shadow root keeps the notebook's styles out; its theme variables still reach in.
      const host = h("div.agentlab");
      host.attachShadow({ mode: "open" }).append(h("style", STYLES), frame);
      host.addEventListener("keydown", (event) => {
        // A key that reached JupyterLab would run a command or lose its newline. Only Save may pass.
        if (!((event.ctrlKey || event.metaKey) && event.key === "s")) event.stopPropagation();
      });
      on("waiting", (slow) => waiting.toggleAttribute("hidden", !slow), signal);
      el.append(host);
      draw(root, state(), signal);
    },
  };
}
