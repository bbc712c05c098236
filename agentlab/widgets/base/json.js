import { button, copyButton, disclosure } from "./controls.js";
import { fill, h } from "./dom.js";
import { count, counted, length } from "./format.js";
import { call } from "./kernel.js";
import { t } from "./language.js";
import { markdown } from "./markdown.js";
import { media } from "./media.js";

/**
 * Numbers come as text, so that none is rounded. `size` counts what was cut off too.
 * @typedef {{type: "string", text: string, size: number}} Text
 * @typedef {{type: "object" | "array", items: [string, Part][], size: number, quoted: boolean}} Branch
 * @typedef {Text | Branch | {type: "number" | "keyword" | "media", text: string}} Part
 */

/**
 * What `Values.show` returns: `source` if the value is whole, else the `key` to ask for more with.
 * @typedef {{root: Part, html?: string, source?: string, key?: number}} Shown
 */

/** Lines that are unfolded at first. */
const OPEN_LINES = 60;

/**
 * A payload with a Copy button: a text as Markdown, which can be switched off, and JSON as a foldable tree.
 * @param {Shown} shown
 */
export function valueView(shown) {
  const { root, html, key } = shown;
  const body = h("div.value-body");
  const tools = h(
    "div.value-tools",
    copyButton(() => shown.source ?? call("source", { key, path: [] })),
  );
  const label = t("Show the exact text", "显示原文");
  const toggle = button(label, () => show(toggle.ariaPressed !== "true"), { icon: "code", iconOnly: true });
  const prose = root.type === "string" && html ? { ...root, html } : null;
  /** @param {boolean} exact */
  function show(exact) {
    toggle.ariaPressed = String(exact);
    if (exact) {
      fill(body, h("div.exact", prose ? text(prose, key, []) : shown.source));
    } else if (prose) {
      const rest = button(t("Show more", "显示更多"), () => show(true), { look: "link" });
      fill(body, markdown(prose.html), prose.size > length(prose.text) && rest);
    } else {
      const room = { lines: OPEN_LINES };
      const bare = "items" in root && root.size > 0;
      fill(body, h("div.json", bare ? branch(root, key, [], room) : entry(null, root, key, [], room)));
    }
  }
  if (prose || ("quoted" in root && root.quoted && shown.source)) tools.prepend(toggle);
  show(false);
  return h("div.value", tools, body);
}

/**
 * @param {string | null} name
 * @param {Part} part
 * @param {number | undefined} key
 * @param {number[]} path
 * @param {{lines: number}} room
 * @returns {HTMLElement}
 */
function entry(name, part, key, path, room) {
  const label = name !== null && h("span.json-key", `${name}:`);
  if (!("items" in part)) return h("div.json-line", label, leaf(part, key, path));
  if (!part.size) return h("div.json-line", label, h("span.faint", part.type === "array" ? "[]" : "{}"));
  const size =
    part.type === "array"
      ? `[${counted(part.size, "item", "项")}]`
      : `{${counted(part.size, "field", "个字段")}}`;
  const note = part.quoted ? t(" in a string", "（字符串内）") : "";
  const open = part.items.length > 0 && part.items.length <= room.lines;
  const content = () => branch(part, key, path, open ? room : { lines: OPEN_LINES });
  const fetched = async () => {
    part.items = (await call("unfold", { key, path, start: 0 })).items;
    return content();
  };
  return disclosure([label, h("span.faint", size, note)], part.items.length ? content : fetched, { open });
}

/**
 * @param {Branch} part
 * @param {number | undefined} key
 * @param {number[]} path
 * @param {{lines: number}} room
 * @param {number} [start]
 * @returns {HTMLElement[]}
 */
function branch(part, key, path, room, start = 0) {
  room.lines -= part.items.length;
  const lines = part.items.map(([name, item], index) =>
    entry(name, item, key, [...path, start + index], room),
  );
  const end = start + part.items.length;
  if (end >= part.size) return lines;
  const more = async () =>
    fill(rest, branch(await call("unfold", { key, path, start: end }), key, path, room, end));
  const left = count(part.size - end);
  /** @type {HTMLElement} */
  const rest = h(
    "div",
    button(t(`Show more (${left} left)`, `显示更多（还有 ${left} 项）`), more, { look: "link" }),
  );
  return [...lines, rest];
}

/**
 * @param {Exclude<Part, Branch>} part
 * @param {number | undefined} key
 * @param {number[]} path
 */
function leaf(part, key, path) {
  if (part.type === "media") return media(part.text, () => call("source", { key, path }));
  if (part.type === "string") return h("span.json-string", '"', text(part, key, path), '"');
  return h("span", { class: `json-${part.type}` }, part.text);
}

/**
 * @param {Text} part
 * @param {number | undefined} key
 * @param {number[]} path
 * @param {number} [start]
 * @returns {import("./dom.js").Leaf[]}
 */
function text(part, key, path, start = 0) {
  const end = start + length(part.text);
  if (end >= part.size) return [part.text];
  const more = async () => fill(rest, text(await call("unfold", { key, path, start: end }), key, path, end));
  const left = count(part.size - end);
  /** @type {HTMLElement} */
  const rest = h(
    "span",
    button(t(`… ${left} more characters`, `… 还有 ${left} 个字符`), more, { look: "link" }),
  );
  return [part.text, rest];
}
