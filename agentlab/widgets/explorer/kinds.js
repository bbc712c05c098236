import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";

/** @type {Map<string, [import("../base/icons.js").Icon, string]>} */
const KINDS = new Map([
  ["agent", ["agent", "violet"]],
  ["llm", ["model", "accent"]],
  ["tool", ["tool", "teal"]],
  ["retriever", ["search", "pink"]],
  ["embedding", ["database", "pink"]],
  ["guardrail", ["shield", "good"]],
  ["task", ["flag", "violet"]],
  ["context", ["file", "pink"]],
  ["decision", ["fork", "violet"]],
  ["validation", ["shield", "good"]],
  ["rejection", ["thumbDown", "bad"]],
]);

/**
 * The CSS colour of a kind of span.
 * @param {string} kind
 */
export function kindColour(kind) {
  return `var(--${KINDS.get(kind)?.[1] ?? "faint"})`;
}

/** @param {string} kind */
export function kindMark(kind) {
  const props = { style: `color: ${kindColour(kind)}`, title: kind, role: "img", ariaLabel: kind };
  return h("span.kind-mark", props, icon(KINDS.get(kind)?.[0] ?? "chain"));
}
