import { fill, h, onKeys } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./language.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./icons.js").Icon} Icon */
/** @typedef {"good" | "bad" | "warn" | "accent" | "plain"} Tone */

/**
 * @typedef {object} ButtonOptions
 * @property {Icon} [icon]
 * @property {"primary" | "danger" | "quiet" | "link"} [look]
 * @property {boolean} [iconOnly] The label becomes its tooltip.
 * @property {boolean} [disabled]
 * @property {boolean} [pressed] For a button that toggles.
 * @property {string} [title]
 * @property {string} [key] Tells it from others with its label, so that `fill` keeps the focus.
 */

/**
 * A button that ignores clicks until its action has finished, and shows the error if that fails.
 * @param {string} label
 * @param {(button: HTMLButtonElement) => unknown} action
 * @param {ButtonOptions} [options]
 */
export function button(label, action, options = {}) {
  const { iconOnly, look = iconOnly ? "quiet" : undefined, pressed } = options;
  const element = h(
    "button.button",
    {
      type: "button",
      class: [look, iconOnly && "square"].filter(Boolean).join(" "),
      key: options.key ?? label,
      disabled: options.disabled,
      title: options.title ?? (iconOnly ? label : undefined),
      ariaLabel: iconOnly ? label : undefined,
      ariaPressed: pressed === undefined ? undefined : String(pressed),
    },
    options.icon && icon(options.icon),
    !iconOnly && h("span.clip", label),
  );
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await attempt(element, () => action(element));
    element.ariaBusy = null;
  };
  return element;
}

/**
 * Run an action. If it fails, say so at the top of the nearest `.reports` element, dialog or widget.
 * @param {Element} origin
 * @param {() => unknown} action
 */
export async function attempt(origin, action) {
  const nearest = () => origin.closest(".reports, dialog, .frame");
  const before = nearest();
  before?.querySelector(":scope > .notice.reported")?.remove();
  try {
    await action();
  } catch (error) {
    const dismiss = button(t("Dismiss", "关闭"), () => report.remove(), { icon: "close", iconOnly: true });
    const report = notice(messageOf(error), "bad", dismiss);
    report.classList.add("reported");
    (nearest() ?? before)?.prepend(report);
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {Child} text
 * @param {Tone} [tone]
 * @param {...Child} actions
 */
export function notice(text, tone = "bad", ...actions) {
  const role = tone === "bad" ? "alert" : "status";
  const mark = icon(tone === "good" ? "check" : "alert");
  return h("div.notice", { class: tone, role }, mark, h("div.grow", text), ...actions);
}

/**
 * @param {Child} text
 * @param {Tone} [tone]
 * @param {Icon} [mark]
 */
export function badge(text, tone = "plain", mark) {
  return h("span.badge", { class: tone }, mark && icon(mark), h("span.clip", text));
}

/** @param {string} state `OK`, `ERROR` or `IN_PROGRESS`. */
export function stateBadge(state) {
  if (state === "OK") return badge(t("OK", "成功"), "good", "check");
  if (state === "ERROR") return badge(t("Error", "错误"), "bad", "alert");
  return badge(t("In progress", "进行中"), "warn", "clock");
}

export function spinner() {
  return h("span.spinner", { role: "img", ariaLabel: t("Running", "运行中") });
}

/**
 * @param {number} done
 * @param {number} total
 * @param {string} label
 */
export function progress(done, total, label) {
  return h("progress", { max: total || 1, value: done, ariaLabel: label });
}

/**
 * What stands in for a list with nothing in it.
 * @param {Icon} mark
 * @param {string} title
 * @param {Child} [hint]
 */
export function empty(mark, title, hint) {
  return h("div.empty", icon(mark), h("strong", title), hint && h("div", hint));
}

/**
 * Names beside their values. Pairs with no value are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/**
 * @param {string} title
 * @param {Child} content
 * @param {...Child} actions
 */
export function section(title, content, ...actions) {
  return h(
    "section.section",
    { ariaLabel: title },
    h("header.row", h("h3.grow", title), ...actions),
    content,
  );
}

/**
 * @param {() => string | Promise<string>} text
 * @param {string} [label]
 */
export function copyButton(text, label = t("Copy", "复制")) {
  /** @param {HTMLButtonElement} element */
  async function copy(element) {
    const value = await text();
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(value);
    } else {
      // Browsers withhold the clipboard from a Jupyter that is served over plain HTTP.
      const area = element.appendChild(h("textarea", { value }));
      area.select();
      document.execCommand("copy");
      element.focus();
    }
    fill(element, icon("check"));
    setTimeout(() => fill(element, icon("copy")), 1200);
  }
  return button(label, copy, { icon: "copy", iconOnly: true });
}

/**
 * A heading that opens to content, which is made when it is first opened.
 * @param {Child} summary
 * @param {() => Child | Promise<Child>} content
 * @param {{open?: boolean, class?: string, key?: string, ontoggle?: (open: boolean) => void}} [options]
 */
export function disclosure(summary, content, options = {}) {
  const body = h("div.disclosed.reports");
  const head = h("summary", { key: options.key }, h("span.chevron", icon("right")), summary);
  const element = h("details.disclosure", { open: options.open, class: options.class }, head, body);
  let made = false;
  const make = () =>
    attempt(body, async () => {
      if (made || !element.open) return;
      const result = content();
      fill(body, result instanceof Promise ? await result : result);
      made = true;
    });
  element.ontoggle = () => {
    options.ontoggle?.(element.open);
    make();
  };
  make();
  return element;
}

/**
 * A row of exclusive choices, moved through with the arrow keys.
 * @template {string} K
 * @param {"tab" | "radio"} role
 * @param {[K, Child][]} options
 * @param {K | null} value
 * @param {(value: K) => unknown} onchange
 */
function choices(role, options, value, onchange) {
  let current = options.findIndex(([key]) => key === value);
  const buttons = options.map(([key, label], index) =>
    h("button", { type: "button", role, key: `${role}-${key}`, onclick: () => choose(index) }, label),
  );
  const element = h("div", { role: role === "tab" ? "tablist" : "radiogroup" }, buttons);
  function mark() {
    buttons.forEach((each, index) => {
      each.setAttribute(role === "tab" ? "aria-selected" : "aria-checked", String(index === current));
      each.tabIndex = index === Math.max(current, 0) ? 0 : -1;
    });
  }
  /** @param {number} index */
  function choose(index) {
    current = (index + options.length) % options.length;
    mark();
    buttons[current].focus();
    attempt(element, () => onchange(options[current][0]));
  }
  onKeys(element, {
    ArrowRight: () => choose(current + 1),
    ArrowLeft: () => choose(Math.max(current, 0) - 1),
  });
  mark();
  return element;
}

/**
 * @template {string} K
 * @param {string} label
 * @param {[K, Child][]} options
 * @param {K | null} value
 * @param {(value: K) => unknown} onchange
 */
export function segmented(label, options, value, onchange) {
  return Object.assign(choices("radio", options, value, onchange), { ariaLabel: label });
}

/**
 * Tabs, as a `bar` and a `panel` to place. Each panel is made when first shown and then kept, with
 * whatever was typed in it.
 * @param {{key: string, label: Child, content: () => Child}[]} pages
 * @param {{selected?: string, onchange?: (key: string) => void}} [options]
 */
export function tabs(pages, { selected, onchange } = {}) {
  const panel = h("div.panel", { role: "tabpanel" });
  /** @type {Map<string, Child>} */
  const made = new Map();
  /** @param {string} key */
  function show(key) {
    if (!made.has(key)) made.set(key, pages.find((page) => page.key === key)?.content());
    fill(panel, made.get(key));
  }
  const first = (pages.find((page) => page.key === selected) ?? pages[0]).key;
  const labels = pages.map((page) => /** @type {[string, Child]} */ ([page.key, page.label]));
  const bar = choices("tab", labels, first, (key) => {
    show(key);
    onchange?.(key);
  });
  show(first);
  /** @param {string} key */
  const select = (key) => bar.querySelectorAll("button")[pages.findIndex((page) => page.key === key)].click();
  return { bar, panel, select };
}
