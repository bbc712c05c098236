/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */

/**
 * @template {string} S
 * @typedef {S extends `${infer Tag}.${string}` ? Tag : S} TagOf
 */

/**
 * @template {string} S
 * @typedef {TagOf<S> extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[TagOf<S>] : never} ElementOf
 */

/**
 * DOM properties, and: `class` adds classes, `style` is CSS text, and `key` lets `fill` keep the focus.
 * @template E
 * @typedef {Partial<Omit<E, "style">> & {class?: string | false, style?: string, key?: string}} Props
 */

/**
 * Make an element: `h("p.muted", {title: "..."}, "text", child)`. Strings always become text.
 * @template {string} S
 * @param {S} selector A tag, then any classes.
 * @param {Props<ElementOf<S>> | Child} [first]
 * @param {...Child} children
 * @returns {ElementOf<S>}
 */
export function h(selector, first, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (first && Object.getPrototypeOf(first) === Object.prototype) {
    const { class: extra, key, ...props } = /** @type {Props<HTMLElement>} */ (first);
    if (extra) classes.push(extra);
    if (key) element.dataset.key = key;
    for (const [name, value] of Object.entries(props)) {
      if (value !== undefined) Reflect.set(element, name, value);
    }
  } else {
    children.unshift(/** @type {Child} */ (first));
  }
  if (classes.length) element.className = classes.join(" ");
  element.append(...nodes(children));
  return /** @type {ElementOf<S>} */ (element);
}

/** @param {Child[]} children */
function nodes(children) {
  return children
    .flat(2)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : String(child)));
}

/**
 * Replace an element's children. The focus returns to the same element or the one with its `key`,
 * and otherwise stays in the widget: outside it, the next key would be a notebook command.
 * @param {HTMLElement} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const active = focused(parent);
  parent.replaceChildren(...nodes(children));
  if (!active || focused(parent)) return;
  const twin = active.dataset.key && parent.querySelector(`[data-key="${CSS.escape(active.dataset.key)}"]`);
  for (const candidate of [active, twin, parent.closest("[tabindex]")]) {
    if (candidate instanceof HTMLElement) candidate.focus({ preventScroll: true });
    if (focused(parent)) return;
  }
}

/**
 * The element inside `parent` that has the focus.
 * @param {HTMLElement} parent
 */
export function focused(parent) {
  const active = /** @type {ShadowRoot} */ (parent.getRootNode()).activeElement;
  return active instanceof HTMLElement && parent.contains(active) ? active : null;
}

/**
 * Handle keys such as `"j"`, `"ArrowDown"`, `"Shift+Enter"` or `"Mod+Enter"` (Ctrl or Cmd). No key fires
 * while an input method is composing, and none that edits text fires from a field inside `element`.
 * @param {HTMLElement} element
 * @param {Record<string, (event: KeyboardEvent) => unknown>} bindings
 */
export function onKeys(element, bindings) {
  element.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || composing(event)) return;
    const chord = event.ctrlKey || event.metaKey;
    const key = event.key.length > 1 ? event.key : event.key.toLowerCase(); // Caps Lock may be on
    const shift = event.shiftKey && event.key.length > 1;
    const name = `${chord ? "Mod+" : ""}${event.altKey ? "Alt+" : ""}${shift ? "Shift+" : ""}${key}`;
    const target = /** @type {HTMLElement} */ (event.target);
    const typing = target.matches("textarea, select, input:not([type=checkbox])");
    const pressing = target.matches("button, summary, a, input") && ["Enter", " "].includes(name);
    const taken = target !== element && (pressing || (typing && !chord && name !== "Escape"));
    if (taken || !Object.hasOwn(bindings, name)) return;
    event.preventDefault();
    bindings[name](event);
  });
}

/**
 * Safari ends the composition before it reports the Enter that confirmed it, but gives it code 229.
 * @param {KeyboardEvent} event
 */
export function composing(event) {
  return event.isComposing || event.keyCode === 229;
}

/**
 * Call `action` when typing pauses, but not on the half-made text of an input method.
 * @param {HTMLInputElement | HTMLTextAreaElement} input
 * @param {(text: string) => unknown} action
 */
export function onPause(input, action) {
  let timer = 0;
  /** @param {Event} event */
  const restart = (event) => {
    clearTimeout(timer);
    if (!(event instanceof InputEvent && event.isComposing))
      timer = setTimeout(() => action(input.value), 150);
  };
  input.addEventListener("input", restart);
  input.addEventListener("compositionend", restart);
}

/**
 * A place that is redrawn only when its data changes, which keeps selected text and clicks in progress.
 * @template T
 * @param {HTMLElement} element
 * @param {(data: T) => Child} draw
 * @returns {(data: T) => void}
 */
export function live(element, draw) {
  /** @type {string | null} */
  let drawn = null;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) fill(element, draw(data));
    drawn = text;
  };
}
