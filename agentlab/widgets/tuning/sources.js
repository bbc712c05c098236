// The three ways to get pairs. Each ends in `use`, which loads them into the preview.
import { attempt, button, empty, progress, section } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { allValid, field, form, searchBox } from "../base/fields.js";
import { count } from "../base/format.js";
import { icon } from "../base/icons.js";
import { call, latestCall } from "../base/kernel.js";
import { t } from "../base/language.js";

/** @typedef {(request: string, values?: object) => Promise<unknown>} Use */
/** @typedef {{id: string, question: string, answer: string}} Choice */

const SLICE = 4 << 20;

/**
 * @param {Use} use
 * @param {number} least
 */
export function fromTraces(use, least) {
  /** @type {Choice[]} */
  let found = [];
  /** @type {Map<string, Choice>} */
  const chosen = new Map();
  let more = false;
  const read = latestCall();
  const left = h("div.choices.scroll", { tabIndex: -1 });
  const right = h("div.choices.scroll", { tabIndex: -1 });
  const footer = h("div.row.end");
  const search = searchBox(t("Search traces", "搜索追踪"), "", () => load(0));

  /** @param {number} offset */
  async function load(offset) {
    const page = await read("traces", { search: search.input.value, offset });
    found = [...found.slice(0, offset), ...page.rows];
    more = page.more;
    draw();
  }

  /** @param {Choice} choice */
  function item(choice) {
    const taken = chosen.has(choice.id);
    const onclick = () => {
      const list = taken ? right : left;
      const at = [...list.children].indexOf(element);
      taken ? chosen.delete(choice.id) : chosen.set(choice.id, choice);
      draw();
      list.querySelectorAll("button")[at]?.focus({ preventScroll: true });
    };
    const text = h("div.grow", h("div.clip", choice.question), h("div.clip.muted.small", choice.answer));
    const element = h(
      "button.choice.row",
      { onclick, title: choice.question },
      text,
      icon(taken ? "close" : "right"),
    );
    return element;
  }

  function draw() {
    const offered = found.filter((choice) => !chosen.has(choice.id)).map(item);
    const rest = more && button(t("Show more", "显示更多"), () => load(found.length), { look: "quiet" });
    fill(
      left,
      offered.length || more ? [...offered, rest] : empty("trace", t("No answered traces", "没有可选的追踪")),
    );
    const hint = t(`Choose at least ${least}`, `请至少选择 ${least} 条`);
    fill(right, chosen.size ? [...chosen.values()].map(item) : empty("plus", hint));
    const label = t(`Preview ${count(chosen.size)} chosen`, `预览所选 ${count(chosen.size)} 条`);
    const go = () => use("use_traces", { trace_ids: [...chosen.keys()] });
    fill(footer, button(label, go, { look: "primary", disabled: chosen.size < least, key: "use" }));
  }

  const lists = h("div.chooser", section(t("Traces", "追踪"), left), section(t("Chosen", "已选"), right));
  const element = h("div.stack", h("div.row", search.element), lists, footer);
  queueMicrotask(() => attempt(element, () => load(0)));
  return element;
}

/**
 * @param {Use} use
 * @param {number} maxBytes
 */
export function fromFile(use, maxBytes) {
  const megabytes = Math.round(maxBytes / 2 ** 20);
  const status = h("div.row");
  const input = h("input", { type: "file", accept: ".xlsx,.csv,.tsv", hidden: true });
  let busy = false;

  /** @param {File | undefined} file */
  async function send(file) {
    if (!file || busy) return;
    if (!file.size) throw new Error(t(`${file.name} is empty.`, `${file.name} 是空文件。`));
    if (file.size > maxBytes)
      throw new Error(
        t(
          `${file.name} is over the limit of ${megabytes} MB; split it.`,
          `${file.name} 超过 ${megabytes} MB，请拆分。`,
        ),
      );
    busy = true;
    try {
      for (let start = 0; start < file.size; start += SLICE) {
        fill(status, file.name, progress(start, file.size, t("Uploading", "上传中")));
        await call("upload", { start }, { data: await file.slice(start, start + SLICE).arrayBuffer() });
      }
      fill(status, t(`Reading ${file.name}…`, `正在读取 ${file.name}…`));
      await use("use_upload");
    } finally {
      busy = false;
      fill(status);
    }
  }
  input.onchange = async () => {
    await attempt(zone, () => send(input.files?.[0]));
    input.value = ""; // so that the same file can be chosen again once it is mended
  };

  /** @param {string} kind */
  const template = (kind) =>
    button(
      t(`${kind} template`, `${kind} 模板`),
      async () => {
        const href = `data:application/octet-stream;base64,${await call("template", { kind })}`;
        h("a", { href, download: `pairs.${kind}` }).click();
      },
      { look: "link", icon: "download" },
    );
  const hint = t(
    `Or drop it here: xlsx or csv with the columns question and expected, ${megabytes} MB at most.`,
    `或拖到此处：xlsx 或 csv，包含“问题”和“预期答案”两列，最大 ${megabytes} MB。`,
  );
  const choose = button(t("Choose a file", "选择文件"), () => input.click(), {
    look: "primary",
    icon: "upload",
  });
  const zone = h(
    "div.stack.drop",
    choose,
    h("span.muted", hint),
    h("div.row", template("xlsx"), template("csv")),
    status,
    input,
  );
  zone.ondragover = (event) => event.preventDefault();
  zone.ondrop = (event) => {
    event.preventDefault();
    event.stopPropagation();
    attempt(zone, () => send(event.dataTransfer?.files[0]));
  };
  return zone;
}

/**
 * @param {Use} use
 * @param {number} least
 */
export function byTyping(use, least) {
  /** @type {import("../base/fields.js").Field[][]} */
  const rows = [];
  const list = h("div.stack");
  function addRow() {
    const number = rows.length + 1;
    const labels = [
      t(`Question ${number}`, `问题 ${number}`),
      t(`Expected answer ${number}`, `预期答案 ${number}`),
    ];
    const row = labels.map((label) => field(label, { rows: 1, required: true }));
    rows.push(row);
    list.append(
      h(
        "div.answers",
        row.map((each) => each.element),
      ),
    );
    return row;
  }
  for (let made = 0; made < least; made++) addRow();

  function save() {
    const begun = rows.filter((row) => row.some((each) => each.input.value.trim()));
    const needed = [...begun, ...rows.filter((row) => !begun.includes(row))].slice(
      0,
      Math.max(least, begun.length),
    );
    return (
      allValid(needed.flat()) &&
      use("use_typed", { pairs: begun.map((row) => row.map((each) => each.input.value)) })
    );
  }
  const another = button(t("Add a row", "添加一行"), () => addRow()[0].input.focus(), {
    icon: "plus",
    look: "quiet",
  });
  return form([list, h("div", another)], { save, label: t("Preview", "预览"), failed: "" });
}
