import { focused, h } from "../base/dom.js";
import { on } from "../base/kernel.js";
import { defineWidget } from "../base/widget.js";
import { answersView } from "./answers.js";
import { runList } from "./list.js";

/** @typedef {import("./list.js").List & {opened: import("./answers.js").Page | null}} State */

export default defineWidget((root, /** @type {State} */ first, signal) => {
  const list = runList();
  const place = h("div.contents");
  /** @type {ReturnType<typeof answersView> | null} */
  let opened = null;

  /** @param {State} state */
  function draw(state) {
    const before = opened;
    const active = focused(root);
    if (opened?.runId !== state.opened?.run.run_id) {
      opened = state.opened && answersView(state.opened);
      place.replaceChildren(...(opened ? [opened.element] : []));
    }
    list.element.hidden = Boolean(opened);
    list.draw(state);
    if (state.opened) opened?.draw(state.opened);
    if (!active || opened === before) return;
    if (opened) opened.element.focus({ preventScroll: true });
    else list.focus(before?.runId);
  }

  root.append(list.element, place);
  on("state", draw, signal);
  draw(first);
});
