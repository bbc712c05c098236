import { attempt, button, empty, messageOf, notice } from "../base/controls.js";
import { fill, h, live, onKeys } from "../base/dom.js";
import { counted, time } from "../base/format.js";
import { icon } from "../base/icons.js";
import { call, on } from "../base/kernel.js";
import { t } from "../base/language.js";
import { menuButton } from "../base/overlay.js";
import { defineWidget } from "../base/widget.js";
import { kindMark } from "../explorer/kinds.js";
import { openTrace } from "../explorer/open.js";
import { turnView } from "./turn.js";

/** @typedef {import("./turn.js").Turn} Turn */
/** @typedef {Record<"id" | "name" | "description" | "greeting", string> & {suggestions: string[], turns: Turn[]}} Chat */

/** @type {Omit<Turn, "question">} */
const UNANSWERED = {
  state: "running",
  answer: "",
  html: "",
  error: null,
  traceId: null,
  steps: [],
  earlierSteps: 0,
  approval: null,
};

export default defineWidget((root, /** @type {Chat} */ first, signal) => {
  let chat = first;
  /**
   * A question that the kernel has not acknowledged yet, and its place.
   * @type {{turn: Turn, at: number} | null}
   */
  let sending = null;
  /** @type {ReturnType<typeof turnView>[]} */
  let views = [];

  const header = h("div.toolbar");
  const welcome = h("div.welcome");
  const thread = h("div.thread");
  const scroller = h("div.scroll.transcript", { role: "log" }, welcome, thread);
  const input = h("textarea", {
    rows: 1,
    ariaLabel: t("Message", "消息"),
    placeholder: t("Ask a question. Shift+Enter adds a line.", "输入问题，Shift+Enter 换行"),
  });
  const action = h("div");
  const failure = h("div.contents");
  const view = h(
    "div.chat",
    { tabIndex: -1 },
    header,
    scroller,
    h("div.stack.composer-place", failure, h("div.composer", input, action)),
  );

  const turns = () => (sending?.at === chat.turns.length ? [...chat.turns, sending.turn] : chat.turns);
  const busy = () => turns().at(-1)?.state === "running";

  /**
   * @param {string} question
   * @returns {Promise<boolean>} Whether the kernel took it.
   */
  async function ask(question) {
    if (busy()) return false;
    sending = { turn: { ...UNANSWERED, question }, at: chat.turns.length };
    fill(failure);
    input.focus();
    draw();
    scroller.scrollTop = scroller.scrollHeight;
    const error = await call("send", { question }).then(() => "", messageOf);
    fill(failure, error && notice(t("Not sent. ", "未发送。") + error));
    sending = null;
    draw();
    return !error;
  }

  async function submit() {
    const question = input.value;
    if (busy() || !question.trim()) return;
    setText("");
    if (!(await ask(question.trim()))) setText([question, input.value].filter(Boolean).join("\n"));
  }

  /** @param {string} text */
  function setText(text) {
    input.value = text;
    resize();
  }

  function resize() {
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
  }

  /** @param {string} traceId */
  const explore = (traceId) => openTrace(view, traceId, () => attempt(view, () => call("refresh")));

  /** @param {string | null} id */
  async function open(id) {
    await call("open_conversation", { conversation_id: id });
    input.focus();
  }

  const drawHeader = live(
    header,
    (/** @type {{name: string, description: string, working: boolean}} */ shown) => [
      h(
        "div.row.grow",
        kindMark("agent"),
        h("h3", shown.name),
        h("span.muted.clip", { title: shown.description }, shown.description),
      ),
      menuButton(t("History", "历史对话"), (close) => history(chat.id, (id) => open(id).then(close)), {
        icon: "clock",
        look: "quiet",
        disabled: shown.working,
      }),
      button(t("New chat", "新对话"), () => open(null), {
        icon: "plus",
        look: "quiet",
        disabled: shown.working,
      }),
    ],
  );
  const drawWelcome = live(welcome, (/** @type {{greeting: string, suggestions: string[]}} */ shown) => [
    h("p.exact.greeting", shown.greeting || t("Ask anything to begin.", "输入问题开始对话。")),
    h(
      "div.suggestions",
      shown.suggestions.map((question) =>
        h("button.suggestion", { onclick: () => ask(question) }, h("span.grow", question), icon("right")),
      ),
    ),
  ]);
  /** @param {HTMLButtonElement} element */
  const stop = (element) => {
    element.lastElementChild?.replaceChildren(t("Stopping…", "正在停止…"));
    input.focus();
    return call("stop");
  };
  const drawAction = live(action, (/** @type {boolean} */ working) =>
    working
      ? button(t("Stop", "停止"), stop, { icon: "stop" })
      : button(t("Send", "发送"), submit, { icon: "send", iconOnly: true, look: "primary" }),
  );

  function draw() {
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 48;
    const shown = turns();
    for (const extra of views.splice(shown.length)) extra.element.remove();
    shown.forEach((turn, at) => {
      if (!views[at]) {
        views[at] = turnView(turn.question, { ask, explore });
        thread.append(views[at].element);
      }
      views[at].update(turn);
    });
    view.classList.toggle("fresh", !shown.length);
    welcome.hidden = shown.length > 0 && !chat.greeting;
    drawHeader({ name: chat.name, description: chat.description, working: busy() });
    drawWelcome({ greeting: chat.greeting, suggestions: shown.length ? [] : chat.suggestions });
    drawAction(busy());
    if (following && shown.length) scroller.scrollTop = scroller.scrollHeight;
  }

  /** @param {Chat} next */
  function show(next) {
    if (next.id !== chat.id) {
      views = [];
      fill(thread);
    }
    chat = next;
    draw();
  }
  /** @param {Turn} turn */
  const showProgress = (turn) => show({ ...chat, turns: chat.turns.with(-1, turn) });
  /** @param {Error} error */
  function abandon(error) {
    const last = chat.turns.at(-1);
    if (last?.state !== "running") return;
    const steps = last.steps.map((step) =>
      step.state === "running" ? { ...step, state: /** @type {const} */ ("stopped") } : step,
    );
    showProgress({ ...last, steps, state: "error", error: [error.message, error.message], approval: null });
  }
  on("state", show, signal);
  on("turn", showProgress, signal);
  on("disconnected", abandon, signal);
  input.oninput = resize;
  onKeys(input, { Enter: submit, "Mod+Enter": submit });
  root.append(view);
  draw();
});

/**
 * @param {string} current
 * @param {(id: string) => unknown} open
 */
async function history(current, open) {
  /** @type {{conversation_id: string, title: string, turns: number, updated_at: string}[]} */
  const earlier = await call("conversations");
  if (!earlier.length) return empty("chat", t("No conversations yet", "还没有对话"));
  const entries = earlier.map(({ conversation_id: id, title, turns, updated_at }) => {
    const entry = button(title, () => open(id), { look: "quiet", pressed: id === current, key: id });
    entry.append(h("span.faint.small", `${time(updated_at).slice(0, 16)} · ${counted(turns, "turn", "轮")}`));
    return entry;
  });
  return h("div.conversations", entries);
}
