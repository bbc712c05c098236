import { attempt, messageOf, notice } from "./controls.js";
import { fill, h, onKeys, onPause } from "./dom.js";
import { count, length } from "./format.js";
import { icon } from "./icons.js";
import { t } from "./language.js";

/**
 * @typedef {object} FieldOptions
 * @property {string} [value]
 * @property {string} [placeholder]
 * @property {number} [limit] In characters. Longer text is marked, never cut.
 * @property {number} [rows] Makes it a text area.
 * @property {boolean} [required]
 * @property {string[] | Promise<string[]>} [suggestions]
 * @property {(text: string) => string | false | undefined} [check] Says what is wrong with a text.
 * @property {(text: string) => void} [oninput]
 */

/** @typedef {ReturnType<typeof field>} Field */

let fields = 0;

/**
 * A labelled text box that is checked as the user types.
 * @param {string} label
 * @param {FieldOptions} [options]
 */
export function field(label, options = {}) {
  const { limit, rows, suggestions } = options;
  const id = `field-${fields++}`;
  const shared = { id, key: label, value: options.value ?? "", placeholder: options.placeholder };
  const input = rows ? h("textarea", { ...shared, rows }) : h("input", { ...shared, autocomplete: "off" });
  const counter = h("span.counter");
  const problem = h("div.problem", { id: `${id}-problem`, ariaLive: "polite" });
  const element = h(
    "div.field",
    h("div.row", h("label.grow", { htmlFor: id }, label), counter),
    input,
    problem,
  );
  input.setAttribute("aria-describedby", problem.id);
  if (suggestions) {
    const list = element.appendChild(h("datalist", { id: `${id}-list` }));
    input.setAttribute("list", list.id);
    const offer = (/** @type {string[]} */ values) =>
      fill(
        list,
        values.map((value) => h("option", { value })),
      );
    Promise.resolve(suggestions).then(offer, () => offer([]));
  }

  /** @param {boolean} final An empty box is a problem only once the user tries to send it. */
  function check(final) {
    const size = length(input.value);
    const over = limit ? size - limit : 0;
    const message =
      (over > 0 &&
        t(
          `${count(over)} over the limit of ${limit} characters`,
          `超出 ${count(over)} 个字符（上限 ${limit}）`,
        )) ||
      (input.value.trim()
        ? options.check?.(input.value)
        : final && options.required && t("Required", "必填"));
    counter.textContent = limit && size ? `${count(size)} / ${count(limit)}` : "";
    problem.textContent = message || "";
    input.ariaInvalid = String(Boolean(message));
    return !message;
  }
  input.addEventListener("input", () => {
    check(false);
    options.oninput?.(input.value);
  });
  check(false);
  return { element, input, validate: () => check(true) };
}

/**
 * Mark every field that has a problem, and put the cursor in the first.
 * @param {Field[]} group
 */
export function allValid(group) {
  const [first] = group.filter((each) => !each.validate());
  first?.input.focus();
  return !first;
}

/**
 * A form that Ctrl+Enter or its Save button sends, once at a time. A failure is shown above the
 * buttons, and what was typed stays.
 * @param {import("./dom.js").Child} content
 * @param {{save: () => unknown, cancel?: () => void, label?: string, failed?: string}} actions
 */
export function form(
  content,
  { save, cancel, label = t("Save", "保存"), failed = t("Not saved. ", "未保存。") },
) {
  const failure = h("div.contents");
  const send = h("button.button.primary", { type: "submit", title: "Ctrl+Enter" }, label);
  const leave = cancel && h("button.button", { type: "button", onclick: cancel }, t("Cancel", "取消"));
  const element = h("form.stack", { noValidate: true }, content, failure, h("div.row.end", leave, send));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (send.ariaBusy) return;
    send.ariaBusy = "true";
    try {
      fill(failure);
      await save();
    } catch (error) {
      fill(failure, notice(failed + messageOf(error)));
    }
    send.ariaBusy = null;
  };
  onKeys(element, { "Mod+Enter": () => element.requestSubmit(), ...(cancel && { Escape: cancel }) });
  return element;
}

/**
 * @param {string} label Read out, not shown; `labelled` shows one.
 * @param {[string, string][]} options Values and their labels.
 * @param {string} value
 * @param {(value: string) => unknown} [onchange]
 */
export function select(label, options, value, onchange) {
  const items = options.map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  const element = h("select", { ariaLabel: label, key: label }, items);
  element.onchange = () => attempt(element, () => onchange?.(element.value));
  return element;
}

/**
 * @param {string} label
 * @param {import("./dom.js").Child} control
 */
export function labelled(label, control) {
  return h("div.field", h("span.label", label), control);
}

/**
 * A check box, which goes back if its action fails.
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} onchange
 * @param {{look?: "switch", hideLabel?: boolean, key?: string, disabled?: boolean}} [options]
 */
export function checkbox(label, checked, onchange, { look, hideLabel, key = label, disabled } = {}) {
  const input = h("input", { type: "checkbox", checked, key, role: look, ariaLabel: label, disabled });
  input.onchange = () =>
    attempt(input, async () => {
      try {
        await onchange(input.checked);
      } catch (error) {
        input.checked = !input.checked;
        throw error;
      }
    });
  return h("label.checkbox", input, !hideLabel && h("span.clip", { title: label }, label));
}

/**
 * A box that searches when typing pauses, or at once on Enter.
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => unknown} onsearch
 */
export function searchBox(label, value, onsearch) {
  const input = h("input", { type: "search", value, placeholder: label, ariaLabel: label, key: label });
  let searched = value;
  const search = () => {
    searched = input.value;
    attempt(input, () => onsearch(searched));
  };
  onPause(input, (text) => text !== searched && search());
  onKeys(input, { Enter: search });
  return { element: h("div.inset", icon("search"), input), input };
}
