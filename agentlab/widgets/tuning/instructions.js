import { button, messageOf, notice, section } from "../base/controls.js";
import { fill, h, onKeys } from "../base/dom.js";
import { field } from "../base/fields.js";
import { icon } from "../base/icons.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";

/** @typedef {"goal" | "style"} Part */
/** @typedef {Record<Part, string> & {locked: string[]}} Instructions */

/**
 * The goal and the style. Each is saved when the cursor leaves it.
 * @param {() => unknown} onchange
 */
export function instructionsView(onchange) {
  /** @type {Instructions} */
  let saved = { goal: "", style: "", locked: [] };
  const passages = h("div.stack");
  const status = h("span.muted.small", { role: "status" });
  // Below every button, so that a message that appears on leaving a box moves nothing under the pointer.
  const failures = { goal: h("div.contents"), style: h("div.contents") };
  const parts = [
    part("goal", t("Goal", "目标"), t("What the agent is to do", "智能体要做什么"), 7),
    part("style", t("Style", "风格"), t("How it is to answer", "应当如何回答"), 3),
  ];
  const title = h("div.row", h("h3.grow", t("Instructions", "指令")), status);
  const element = h(
    "div.stack.padded.reports",
    { tabIndex: -1 },
    title,
    parts.map((each) => each.element),
    passages,
    Object.values(failures),
  );

  /** @param {Partial<Record<Part, string>>} [edits] */
  async function refresh(edits) {
    const before = saved;
    saved = await call("instructions", edits);
    for (const each of parts) each.draw(before);
    const locked = saved.locked.filter((text) => !["goal", "style"].includes(text)).map(passage);
    fill(passages, locked.length > 0 && section(t("Locked passages", "已锁定的段落"), locked));
  }

  /** @param {string} text @param {boolean} locked */
  async function lock(text, locked) {
    await call("lock", { part: text, locked });
    await Promise.all([refresh(), onchange()]);
  }

  /** @param {string} text */
  function passage(text) {
    const unlock = button(t("Unlock", "解锁"), () => lock(text, false), {
      look: "link",
      key: `unlock-${text}`,
    });
    return h("div.row", icon("lock"), h("span.grow.exact", text), unlock);
  }

  /** @param {Part} name @param {string} label @param {string} placeholder @param {number} rows */
  function part(name, label, placeholder, rows) {
    const { element: box, input } = field(label, { rows, placeholder, oninput: () => fill(status) });
    const actions = h("div.row");
    async function save() {
      try {
        if (input.value.trim() !== saved[name].trim()) {
          await refresh({ [name]: input.value });
          fill(status, t("Saved for the next update", "已保存，下次更新时生效"));
        }
        fill(failures[name]);
      } catch (error) {
        fill(failures[name], notice(t("Not saved. ", "未保存。") + messageOf(error)));
      }
    }
    input.addEventListener("blur", save);
    onKeys(input, { "Mod+Enter": save });

    function lockSelection() {
      const text = input.value.slice(input.selectionStart ?? 0, input.selectionEnd ?? 0).trim();
      if (!text) throw new Error(t("Select the passage to lock first.", "请先选中要锁定的段落。"));
      return lock(text, true);
    }

    /** @param {Instructions} before Text that differs from it was typed and not saved, and stays. */
    function draw(before) {
      if (input.value === before[name]) input.value = saved[name];
      const locked = saved.locked.includes(name);
      if (locked === input.readOnly && actions.firstChild) return; // a click may be under way
      input.readOnly = locked;
      const whole = locked ? t(`Unlock the ${name}`, `解锁${label}`) : t(`Lock the ${name}`, `锁定${label}`);
      fill(
        actions,
        button(whole, () => lock(name, !locked), {
          icon: "lock",
          look: "quiet",
          pressed: locked,
          key: `lock-${name}`,
        }),
        !locked &&
          button(t("Lock selection", "锁定所选"), lockSelection, { look: "quiet", key: `selection-${name}` }),
      );
    }
    return { element: h("div.stack.part", { role: "group", ariaLabel: name }, box, actions), draw };
  }

  return { element, refresh };
}
