import { copyButton } from "./controls.js";
import { h } from "./dom.js";
import { t } from "./language.js";
import { media } from "./media.js";

/** @param {string} html From `markdown.to_html` and nowhere else: it is inserted as it is. */
export function markdown(html) {
  const element = h("div.markdown", { innerHTML: html });
  for (const block of element.querySelectorAll("pre")) {
    const wrapper = h("div.copyable");
    block.replaceWith(wrapper);
    wrapper.append(
      block,
      copyButton(() => block.textContent, t("Copy code", "复制代码")),
    );
  }
  for (const place of element.querySelectorAll("span[data-media]")) {
    const address = place.getAttribute("data-media") ?? "";
    place.replaceWith(media(address.split(/[:;,]/)[1], () => address));
  }
  return element;
}
