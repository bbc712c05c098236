import { attempt, button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { menuButton } from "../base/overlay.js";

/** @param {string | null} color */
export function dot(color) {
  const element = h("span.run-dot", { class: !color && "unset" });
  element.style.backgroundColor = color ?? "";
  return element;
}

/**
 * A run's dot, which opens a choice of colours.
 * @param {import("./figures.js").Run} run
 * @param {boolean} writable
 */
export function colorButton({ run_id, name, color }, writable) {
  const palette = {
    "#2f6fde": t("Blue", "蓝色"),
    "#12a5a5": t("Teal", "青色"),
    "#2e9e4f": t("Green", "绿色"),
    "#d9a514": t("Yellow", "黄色"),
    "#e07b28": t("Orange", "橙色"),
    "#dc3d43": t("Red", "红色"),
    "#d6569b": t("Pink", "粉色"),
    "#8659d6": t("Violet", "紫色"),
  };
  /** @param {() => void} close */
  function choices(close) {
    /** @param {string | null} wanted */
    function choose(wanted) {
      close();
      return attempt(opener, () => call("color", { run_id, color: wanted }));
    }
    const swatches = Object.entries(palette).map(([value, label]) => {
      const swatch = button(label, () => choose(value), { iconOnly: true, pressed: value === color });
      swatch.append(dot(value));
      return swatch;
    });
    const own = h("input", {
      type: "color",
      value: color?.length === 7 && color[0] === "#" ? color : "#808080",
    });
    own.onchange = () => choose(own.value);
    const none = button(t("No colour", "无颜色"), () => choose(null), { look: "link", disabled: !color });
    // A menu ends under its button, which this near the left edge would put outside the widget.
    requestAnimationFrame(() => {
      const menu = own.closest(/** @type {"div"} */ (".menu"));
      if (menu) menu.style.left = `${opener.getBoundingClientRect().left}px`;
    });
    return [h("div.swatches", swatches), h("div.row", h("label.row.grow", own, t("Other", "其他")), none)];
  }
  const options = { iconOnly: true, disabled: !writable, key: `color-${run_id}` };
  const opener = menuButton(t(`Colour of ${name}`, `${name} 的颜色`), choices, options);
  opener.append(dot(color));
  return opener;
}
