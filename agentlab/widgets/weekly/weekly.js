import { badge, button, empty, tabs } from "../base/controls.js";
import { fill, h, live } from "../base/dom.js";
import { count } from "../base/format.js";
import { call, on } from "../base/kernel.js";
import { t } from "../base/language.js";
import { pager } from "../base/table.js";
import { defineWidget } from "../base/widget.js";
import { openTrace } from "../explorer/open.js";
import { rejectedCard, taskCard } from "./cases.js";

/** @typedef {"rejected" | "stopped" | "unverified"} ListName */
/** @typedef {{rows: any[], offset: number, size: number, total: number}} Page */
/** @typedef {import("./cases.js").Choices & {dates: string, overview: string, lists: Record<ListName, Page>}} State */

async function download() {
  const { name, html } = await call("report", {}, { slow: true });
  const href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export default defineWidget((root, /** @type {State} */ first, signal) => {
  let state = first;
  const view = h("div", { tabIndex: -1 });
  const overview = h("div.review-page");
  /** @param {string} traceId */
  const open = (traceId) => openTrace(view, traceId, () => call("refresh"));

  /**
   * @param {ListName} name
   * @param {string} label
   * @param {string} none
   */
  function list(name, label, none) {
    const [size, element] = [h("span.contents"), h("div.stack.review-page")];
    const card = name === "rejected" ? rejectedCard : taskCard;
    /** @param {number} offset */
    const turn = async (offset) => draw(await call("page", { name, offset }));
    /** @type {(page: Page) => void} */
    const draw = live(element, (page) => {
      fill(size, badge(count(page.total)));
      return [
        page.total ? page.rows.map((row) => card(row, state, open)) : empty("check", none),
        page.total > page.size && h("div.row.end", pager(page, turn)),
      ];
    });
    return { key: name, label: [label, size], content: () => element, draw };
  }

  const lists = [
    list("rejected", t("Rejected", "被驳回"), t("Nothing was rejected", "没有被驳回的任务")),
    list(
      "stopped",
      t("High-risk stopped", "高风险已拦截"),
      t("No high-risk task was stopped", "没有被拦截的高风险任务"),
    ),
    list(
      "unverified",
      t("Completed unverified", "未经验证即完成"),
      t("No task completed with a failed or skipped check", "没有在校验未通过或被跳过时完成的任务"),
    ),
  ];
  /** @param {State} next */
  function show(next) {
    state = next;
    // The report's template has escaped all of the users' text.
    overview.innerHTML = state.overview;
    for (const { key, draw } of lists) draw(state.lists[key]);
  }
  show(state);
  on("state", show, signal);

  const { bar, panel } = tabs([
    { key: "overview", label: t("Overview", "总览"), content: () => overview },
    ...lists,
  ]);
  const toolbar = h(
    "div.toolbar",
    h("h2", t("Weekly review", "每周复盘")),
    h("span.muted.grow.clip", state.dates),
    button(t("Refresh", "刷新"), () => call("refresh"), { icon: "refresh", iconOnly: true }),
    button(t("Download report", "下载报告"), download, { icon: "download" }),
  );
  view.append(toolbar, bar, panel);
  root.append(view);
});
