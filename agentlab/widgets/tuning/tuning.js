import { attempt, badge, button, tabs } from "../base/controls.js";
import { h, live } from "../base/dom.js";
import { counted } from "../base/format.js";
import { call, on } from "../base/kernel.js";
import { t } from "../base/language.js";
import { defineWidget } from "../base/widget.js";
import { deckView } from "../deck/view.js";
import { checkView } from "./check.js";
import { guidelinesView } from "./guidelines.js";
import { pairsView } from "./pairs.js";
import { updateView } from "./update.js";

/** @typedef {{name: string, version: number, pairs: number, reviews: number}} Summary */
/** @typedef {{element: HTMLElement, refresh: () => unknown}} Step */

/** @type {import("@anywidget/types").Host} */
let host;

const widget = defineWidget((root, /** @type {Summary} */ first, signal) => {
  const onchange = () => call("refresh");
  const header = h("div.toolbar");
  /** @param {HTMLElement} el */
  const showChat = async (el) => (await host.getWidget(await call("chat"))).render({ el, signal });
  /** @type {[string, Step][]} */
  const steps = [
    [t("Reference Q&A", "参考问答"), pairsView(onchange)],
    [t("Review", "评审"), deckView(signal, { onchange })],
    [t("Q&A check", "问答检查"), checkView(signal, onchange)],
    [t("Guidelines", "准则与指令"), guidelinesView(signal)],
    [t("Save and update", "保存并更新"), updateView(signal, onchange, showChat)],
  ];
  const pages = steps.map(([label, step], at) => ({
    key: String(at),
    label: [h("span.ordinal", { ariaHidden: "true" }, at + 1), label],
    content: () => step.element,
  }));
  let current = first.pairs ? 1 : 0;
  const enter = () => attempt(root, () => Promise.all([steps[current][1].refresh(), onchange()]));
  const { bar, panel, select } = tabs(pages, {
    selected: String(current),
    onchange: (key) => {
      current = Number(key);
      drawHeader(summary);
      enter();
    },
  });

  let summary = first;
  const draw = live(header, (/** @type {[Summary, number]} */ [{ name, version, pairs, reviews }, at]) => [
    h("h2.clip", name),
    badge(t(`Version ${version}`, `版本 ${version}`)),
    h(
      "span.grow.clip.muted",
      `${counted(pairs, "pair", "条问答")} · ${counted(reviews, "review", "条评审")}`,
    ),
    button(t("Next step", "下一步"), () => select(String(at + 1)), { look: "quiet", disabled: at === 4 }),
  ]);
  /** @param {Summary} next */
  function drawHeader(next) {
    summary = next;
    draw([summary, current]);
  }
  on("state", drawHeader, signal);
  drawHeader(first);
  root.append(header, bar, panel);
  enter();
});

export default {
  ...widget,
  /** @type {import("@anywidget/types").Render<{_state: string, _language: string}>} */
  render(context) {
    host = context.host;
    return Reflect.get(widget, "render")(context);
  },
};
