import { attempt, badge, button, progress, stateBadge } from "../base/controls.js";
import { fill, h, onKeys } from "../base/dom.js";
import { count } from "../base/format.js";
import { call, on } from "../base/kernel.js";
import { t } from "../base/language.js";
import { defineWidget } from "../base/widget.js";
import { openTrace } from "../explorer/open.js";
import { callChain, inputSection, outputSection } from "../explorer/overview.js";
import { Spans } from "../explorer/spans.js";
import { assessmentPanel } from "./panel.js";

/**
 * @typedef {object} Pass
 * @property {number} position
 * @property {number} total
 * @property {number} labelled
 * @property {string} name
 * @property {unknown} vote
 * @property {import("../explorer/overview.js").Exchange} exchange
 * @property {import("../explorer/spans.js").Columns} spans
 * @property {import("./panel.js").Assessed} assessments
 */

export default defineWidget((root, /** @type {Pass} */ first, signal) => {
  let pass = first;
  let moving = 0;
  const several = pass.total > 1;
  const header = h("div.toolbar");
  const body = h("div.assessed.pass-body", { class: several && "fixed" });
  const footer = h("div.footer", { hidden: !several });
  const view = h(
    "div.pass",
    { tabIndex: 0, role: "group", ariaLabel: t("Labelling", "标注") },
    header,
    body,
    footer,
  );
  /** @type {ReturnType<typeof assessmentPanel>} */
  let panel;

  /**
   * @param {string} name
   * @param {object} [values]
   */
  async function move(name, values) {
    view.ariaBusy = String(++moving > 0);
    await attempt(view, () => call(name, values));
    view.ariaBusy = String(--moving > 0);
  }
  const step = (/** @type {number} */ by) => move("step", { by });
  const reread = () => call("step", { by: 0 }, { slow: true }).catch(() => {});
  const explore = () => attempt(view, () => openTrace(view, pass.exchange.id, reread));

  /**
   * Never while the next trace is on its way: nobody has read that one yet.
   * @param {boolean} value
   */
  function vote(value) {
    if (moving) return;
    const advance = !body.querySelector("form");
    return move("vote", { trace_id: pass.exchange.id, value, advance });
  }

  function drawTrace() {
    panel = assessmentPanel(pass.assessments, {
      onchange: reread,
      blind: () => several && pass.vote === null,
    });
    const { exchange, spans } = pass;
    const steps = spans.id.length > 1 && callChain(exchange.id, new Spans(spans));
    const reading = h(
      "div.stack.padded.scroll",
      inputSection(exchange, true),
      outputSection(exchange),
      steps,
    );
    fill(body, reading, panel.element);
  }

  function drawControls() {
    const { position, total, labelled, name, exchange } = pass;
    const done = t(
      `${count(labelled)} of ${count(total)} labelled`,
      `已标注 ${count(labelled)} / ${count(total)}`,
    );
    fill(
      header,
      several && [
        button(t("Previous trace", "上一条"), () => step(-1), {
          icon: "left",
          iconOnly: true,
          disabled: !position,
        }),
        h("strong.numeric", `${count(position + 1)} / ${count(total)}`),
        button(t("Next trace", "下一条"), () => step(1), {
          icon: "right",
          iconOnly: true,
          disabled: position + 1 === total,
        }),
        progress(labelled, total, done),
        labelled === total ? badge(done, "good", "check") : h("span.muted", { role: "status" }, done),
      ],
      !several && h("strong.clip", exchange.name),
      h("span.grow"),
      exchange.state !== "OK" && stateBadge(exchange.state),
      button(t("Open trace", "打开追踪"), explore, { icon: "trace", look: "quiet" }),
    );
    /**
     * @param {boolean} value
     * @param {string} label
     */
    function answer(value, label) {
      const options = { pressed: pass.vote === value, disabled: !pass.assessments.writable };
      const element = button(label, () => vote(value), { ...options, icon: value ? "thumbUp" : "thumbDown" });
      element.append(h("kbd", { ariaHidden: "true" }, value ? "Y" : "N"));
      return element;
    }
    const keys = [
      ["← →", t("move", "切换")],
      ["U", t("unlabelled", "未标注")],
      ["F", t("feedback", "反馈")],
      ["E", t("expectation", "期望")],
    ];
    fill(
      footer,
      h("strong.clip", t(`${name}?`, `${name}？`)),
      answer(true, t("Yes", "是")),
      answer(false, t("No", "否")),
      h(
        "div.row.grow.end.keys",
        keys.map(([key, meaning]) => h("span", h("kbd", key), " ", meaning)),
      ),
    );
  }

  /** @type {Record<string, (event: KeyboardEvent) => unknown>} */
  const letters = { f: () => panel.add("feedback"), e: () => panel.add("expectation"), o: explore };
  if (several) {
    letters.y = (event) => event.repeat || vote(true);
    letters.n = (event) => event.repeat || vote(false);
    Object.assign(letters, { j: () => step(1), k: () => step(-1), u: () => move("next_unlabelled") });
    onKeys(view, { ArrowRight: () => step(1), ArrowLeft: () => step(-1) });
  }
  const scroll = (/** @type {number} */ top) => body.firstElementChild?.scrollBy({ top });
  onKeys(view, { ...letters, ArrowDown: () => scroll(120), ArrowUp: () => scroll(-120) });

  /** @param {Pass} next */
  function show(next) {
    const moved = next.exchange.id !== pass.exchange.id;
    pass = next;
    if (moved) drawTrace();
    else panel.update(pass.assessments);
    drawControls();
  }
  on("state", show, signal);
  drawTrace();
  drawControls();
  root.append(view);
});
