import { button } from "./controls.js";
import { fill, h } from "./dom.js";
import { call } from "./kernel.js";
import { t } from "./language.js";

/**
 * A button that is replaced by a picture, a player or a download link. Nothing travels until it is pressed.
 * @param {string} type A media type; empty for bare base64, which is most often a picture.
 * @param {() => string | Promise<string>} locate Gives a data URI, or a reference to a file of the lab.
 */
export function media(type, locate) {
  const name = type || t("attachment", "附件");
  const picture = !type || type.startsWith("image/");
  async function load() {
    const found = await locate();
    const data = found.startsWith("data:") ? found : await call("media", { reference: found });
    const src = data.startsWith("data:") ? data : `data:application/octet-stream;base64,${data}`;
    const offer = () =>
      fill(element, h("a", { href: src, download: "attachment" }, t(`Download ${name}`, `下载 ${name}`)));
    if (picture) fill(element, h("img", { src, alt: name, onerror: offer }));
    else if (type.startsWith("audio/")) fill(element, h("audio", { src, controls: true }));
    else if (type.startsWith("video/")) fill(element, h("video", { src, controls: true }));
    else offer();
  }
  const element = h(
    "span.media",
    button(t(`Show ${name}`, `显示 ${name}`), load, { icon: picture ? "image" : "file" }),
  );
  return element;
}
