import { button } from "./controls.js";
import { fill, h } from "./dom.js";
import { call } from "./kernel.js";
import { t } from "./language.js";

/**
 * A button that is replaced by a picture, a player or a download link. Nothing travels until it is pressed.
 * @param {string} type A media type.
 * @param {() => string | Promise<string>} locate Gives a data URI, or a reference to a file of the lab.
 */
export function media(type, locate) {
  async function load() {
    const found = await locate();
    const src = found.startsWith("data:") ? found : await call("media", { reference: found });
    if (type.startsWith("image/")) fill(element, h("img", { src, alt: type }));
    else if (type.startsWith("audio/")) fill(element, h("audio", { src, controls: true }));
    else if (type.startsWith("video/")) fill(element, h("video", { src, controls: true }));
    else fill(element, h("a", { href: src, download: "attachment" }, t(`Download ${type}`, `下载 ${type}`)));
  }
  const mark = type.startsWith("image/") ? "image" : "file";
  const element = h("span.media", button(t(`Show ${type}`, `显示 ${type}`), load, { icon: mark }));
  return element;
}
