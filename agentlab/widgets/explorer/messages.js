import { button, disclosure } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { count } from "../base/format.js";
import { icon } from "../base/icons.js";
import { valueView } from "../base/json.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";

/** @typedef {import("../base/json.js").Shown} Shown */

/**
 * @typedef {object} Message
 * @property {"system" | "user" | "assistant" | "tool"} role
 * @property {string | null} name
 * @property {Shown | null} content
 * @property {Shown | null} reasoning
 * @property {{name: string, arguments: Shown}[]} calls
 * @property {Shown[]} media
 */

/** @typedef {{earlier: number, messages: Message[]}} Chat */

/** @type {Record<Message["role"], import("../base/icons.js").Icon>} */
const MARKS = { system: "file", user: "person", assistant: "model", tool: "tool" };

/**
 * @param {Chat} chat
 * @param {{trace_id: string, span_id: string | null, part: "inputs" | "outputs"}} origin Where earlier ones are.
 * @param {number} [last] Draw only this many at first.
 * @returns {HTMLElement}
 */
export function messageList(chat, origin, last = chat.messages.length) {
  const held = chat.messages.slice(0, -last);
  const hidden = chat.earlier + held.length;
  const showEarlier = async () => {
    const before = held.length
      ? { ...chat, messages: held }
      : await call("messages", { ...origin, end: chat.earlier });
    fill(earlier, messageList(before, origin));
  };
  const label = t(`Show earlier messages (${count(hidden)})`, `显示更早的消息（${count(hidden)}）`);
  /** @type {HTMLElement} */
  const earlier = h("div", button(label, showEarlier, { look: "link" }));
  return h("div.messages", hidden > 0 && earlier, chat.messages.slice(-last).map(messageView));
}

/** @param {Message} message */
function messageView(message) {
  const { role, name, reasoning, content } = message;
  const roles = {
    system: t("System", "系统"),
    user: t("User", "用户"),
    assistant: t("Assistant", "助手"),
    tool: t("Tool", "工具"),
  };
  return h(
    "article.message",
    { class: role },
    h("header.row", icon(MARKS[role]), roles[role], name && h("code.clip", name)),
    reasoning &&
      disclosure(h("span.muted", t("Reasoning", "推理过程")), () => valueView(reasoning), {
        class: "reasoning",
      }),
    content && valueView(content),
    message.media.map(valueView),
    message.calls.map((each) =>
      h("div.call", h("div.row", icon("tool"), h("code.clip", each.name)), valueView(each.arguments)),
    ),
  );
}
