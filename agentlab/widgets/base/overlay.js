import { button } from "./controls.js";
import { h, onKeys } from "./dom.js";
import { t } from "./language.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * Open a modal dialog. Escape and its Close button close it; so does `.close()` on the result.
 * @param {Element} origin Any element of the widget.
 * @param {string} title
 * @param {Child} content
 * @param {{wide?: boolean}} [options]
 */
export function dialog(origin, title, content, { wide } = {}) {
  const close = button(t("Close", "关闭"), () => element.close(), { icon: "close", iconOnly: true });
  const body = h("div.dialog-body.stack", content);
  const element = h(
    "dialog",
    { ariaLabel: title, class: wide && "wide", tabIndex: -1, onclose: () => element.remove() },
    h("header.row", h("h2.grow.clip", title), close),
    body,
  );
  origin.closest(".frame")?.append(element);
  element.showModal();
  body.querySelector("input")?.focus();
  return element;
}

/**
 * Ask before something that cannot be taken back.
 * @param {Element} origin
 * @param {string} title
 * @param {Child} text
 * @param {string} label Of the button that agrees.
 * @returns {Promise<boolean>}
 */
export function confirmed(origin, title, text, label) {
  const cancel = button(t("Cancel", "取消"), () => element.close());
  const agree = button(label, () => element.close("yes"), { look: "danger" });
  const element = dialog(origin, title, [h("div", text), h("div.row.end", cancel, agree)]);
  cancel.focus();
  return new Promise((resolve) =>
    element.addEventListener("close", () => resolve(element.returnValue === "yes")),
  );
}

/**
 * A button that opens a panel under itself. Escape or a click elsewhere closes the panel.
 * @param {string} label
 * @param {(close: () => void) => Child | Promise<Child>} content Made afresh each time.
 * @param {import("./controls.js").ButtonOptions} [options]
 */
export function menuButton(label, content, options) {
  const panel = h("div.menu.reports", { popover: "auto", role: "dialog", ariaLabel: label, tabIndex: -1 });
  const close = () => panel.hidePopover();
  let wasOpen = false;
  async function open() {
    if (wasOpen) {
      wasOpen = false;
      return;
    }
    panel.replaceChildren(h("div.stack", await content(close)));
    opener.closest("dialog, .frame")?.append(panel);
    panel.showPopover();
    const { right, top, bottom } = opener.getBoundingClientRect();
    const below = bottom + panel.offsetHeight + 12 < innerHeight;
    panel.style.left = `${Math.max(8, right - panel.offsetWidth)}px`;
    panel.style.top = `${below ? bottom + 4 : Math.max(8, top - panel.offsetHeight - 4)}px`;
    /** @type {HTMLElement} */ (panel.querySelector("input, select, button") ?? panel).focus();
  }
  const opener = button(label, open, options);
  opener.ariaHasPopup = "dialog";
  // The browser closes the panel before the click on its own button arrives.
  opener.onpointerdown = () => {
    wasOpen = panel.matches(":popover-open");
  };
  onKeys(panel, { Escape: close });
  return opener;
}
