import { button, empty, messageOf, notice } from "../base/controls.js";
import { fill, h, live } from "../base/dom.js";
import { counted } from "../base/format.js";
import { call, on } from "../base/kernel.js";
import { t } from "../base/language.js";
import { defineWidget } from "../base/widget.js";
import { scorerCard } from "./card.js";
import { openEditor } from "./editor.js";

/** @typedef {import("./editor.js").Offer & {here: boolean, elsewhere: number | null, writable: boolean}} State */

const POLL_MS = 3000;

export default defineWidget((root, /** @type {State} */ first, signal) => {
  let state = first;
  /** Why the state may be out of date. A watcher ends with its kernel, so old news must not stand. */
  let lost = "";
  const create = button(
    t("New scorer", "新建评分器"),
    () => call("refresh").then(() => openEditor(view, state)),
    {
      icon: "plus",
      look: "primary",
    },
  );
  const watching = h("div.row.grow.watching");
  const trouble = h("div.scorers-trouble");
  const cards = h("div.scorer-cards");
  const nothing = empty(
    "model",
    t("No scorers yet", "还没有评分器"),
    t(
      "Create a judge here, or save a function with lab.save_scorer().",
      "在此创建评判模型，或用 lab.save_scorer() 保存函数。",
    ),
  );
  const view = h(
    "div",
    { tabIndex: -1 },
    h("div.toolbar", h("h2", t("Scorers", "评分器")), watching, create),
    trouble,
    cards,
    nothing,
  );
  const drawWatching = live(watching, watchers);
  /** @type {Map<string, {place: HTMLElement, draw: (data: [import("./card.js").Card, boolean]) => void}>} */
  let places = new Map();

  /** @param {string} name */
  function newPlace(name) {
    const place = h("div.contents");
    /** @param {Element} origin */
    const edit = (origin) =>
      openEditor(
        origin,
        state,
        state.cards.find((card) => card.name === name),
      );
    /** @param {[import("./card.js").Card, boolean]} data */
    const draw = ([card, writable]) => scorerCard(card, writable, edit);
    return { place, draw: live(place, draw) };
  }

  // A busy scorer's count changes at every poll, which must not disturb the other cards.
  function draw() {
    const writable = state.writable && !lost;
    const names = state.cards.map((card) => card.name);
    if (JSON.stringify(names) !== JSON.stringify([...places.keys()])) {
      places = new Map(names.map((name) => [name, places.get(name) ?? newPlace(name)]));
      fill(
        cards,
        [...places.values()].map(({ place }) => place),
      );
    }
    for (const card of state.cards)
      places
        .get(card.name)
        ?.draw([lost && card.status !== "off" ? { ...card, status: "unknown" } : card, writable]);
    drawWatching({ here: state.here && !lost, elsewhere: lost ? null : state.elsewhere, writable });
    fill(trouble, lost && notice(lost, "warn"));
    create.disabled = !writable;
    cards.hidden = !names.length;
    nothing.hidden = names.length > 0;
  }

  /** @param {string} reason */
  function setLost(reason) {
    if (lost === reason) return;
    lost = reason;
    draw();
  }

  // One question at a time, so that none pile up behind a long cell, and only while somebody can see the answer.
  let [seen, asking] = [false, false];
  async function poll() {
    if (!seen || asking || document.hidden) return;
    asking = true;
    setLost(await call("refresh", {}, { slow: true }).then(() => "", messageOf));
    asking = false;
  }
  const observer = new IntersectionObserver((entries) => {
    seen = Boolean(entries.at(-1)?.isIntersecting);
    poll();
  });
  observer.observe(view);
  const timer = setInterval(poll, POLL_MS);
  signal.addEventListener("abort", () => {
    clearInterval(timer);
    observer.disconnect();
  });

  on("disconnected", (error) => setLost(messageOf(error)), signal);
  on(
    "state",
    (next) => {
      state = next;
      draw();
    },
    signal,
  );
  draw();
  root.append(view);
});

/** @param {Omit<State, keyof import("./editor.js").Offer>} state */
function watchers({ here, elsewhere, writable }) {
  const others = elsewhere
    ? t(`${counted(elsewhere, "watcher", "")} elsewhere`, `别处有 ${elsewhere} 个监听进程`)
    : "";
  const known = [here && t("Watching in this notebook", "此笔记本正在监听"), others]
    .filter(Boolean)
    .join(" · ");
  const none =
    elsewhere === null
      ? t("Cannot see who is watching", "无法得知监听状态")
      : t("Nothing is watching", "没有进程在监听");
  const label = here ? t("Stop watching", "停止监听") : t("Watch here", "在此监听");
  const toggle = () => call("watch", { wanted: !here }, { slow: true });
  return [
    h("span.pulse", { class: known ? "good" : "plain" }),
    h("span.clip.grow.muted", { role: "status" }, known || none),
    button(label, toggle, { icon: here ? "stop" : "play", key: "watch", disabled: !writable }),
  ];
}
