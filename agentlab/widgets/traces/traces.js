import { attempt, badge, button, empty, messageOf } from "../base/controls.js";
import { fill, h, onKeys } from "../base/dom.js";
import { searchBox, select } from "../base/fields.js";
import { count, counted, duration, money } from "../base/format.js";
import { icon } from "../base/icons.js";
import { call, on } from "../base/kernel.js";
import { t } from "../base/language.js";
import { menuButton } from "../base/overlay.js";
import { pager, table } from "../base/table.js";
import { defineWidget } from "../base/widget.js";
import { openTrace } from "../explorer/open.js";
import { column, columnChooser } from "./columns.js";
import { conditionChip, conditionForm } from "./filters.js";
import { showVersion } from "./version.js";

/** @typedef {import("./columns.js").Row} Row */
/** @typedef {import("./filters.js").Condition} Condition */

/**
 * @typedef {{where: string, conditions: Condition[], search: string, search_in: string, sort: string}
 *   & {descending: boolean, grouped: boolean, offset: number, size: number}} Query
 */

/**
 * @typedef {object} Page
 * @property {Query} query
 * @property {number} total
 * @property {Record<string, import("./columns.js").Kind>} fields
 * @property {string[]} columns
 * @property {Row[]} rows
 * @property {Row[]} sessions Totals of the sessions on this page, when they are grouped.
 * @property {string[]} selected On this page.
 * @property {number} selectedCount
 */

/**
 * Any change but a turn of the page starts again from the first.
 * @param {Partial<Query>} changes
 */
const ask = (changes) => call("query", { offset: 0, ...changes });
const refresh = () => call("query");

export default defineWidget((root, /** @type {Page} */ first, signal) => {
  let page = first;
  /** @type {Set<string>} */
  const selected = new Set();
  let selecting = 0;
  let drawn = "";
  /** @type {ReturnType<typeof table> | undefined} */
  let grid;

  const addCondition = (/** @type {Condition} */ condition) =>
    ask({ conditions: [...page.query.conditions, condition] });
  const search = searchBox(t("Search", "搜索"), page.query.search, (text) => ask({ search: text }));
  /** @type {[string, string][]} */
  const scopes = [
    ["all", t("Everything", "全部内容")],
    ["request", t("Requests", "仅请求")],
  ];
  const scope = select(t("Search in", "搜索范围"), scopes, page.query.search_in, (search_in) =>
    ask({ search_in }),
  );
  const group = button(t("Group by session", "按会话分组"), () => ask({ grouped: !page.query.grouped }), {
    icon: "group",
  });
  const chooser = menuButton(
    t("Columns", "列"),
    (close) => columnChooser(page.fields, page.columns, (columns) => call("columns", { columns }), close),
    { icon: "columns" },
  );
  const picker = menuButton(
    t("Add filter", "添加筛选"),
    (close) => conditionForm(page.fields, (condition) => addCondition(condition).then(close)),
    { icon: "plus" },
  );
  const filter = filterBox(page.query.where);
  const chips = h("div.row.wrap.conditions");
  const body = h("div.scroll.trace-rows");
  const footer = h("div.footer");
  const view = h(
    "div.traces",
    { tabIndex: -1 },
    h(
      "div.trace-tools",
      h(
        "div.row.wrap",
        search.element,
        scope,
        group,
        chooser,
        button(t("Refresh", "刷新"), refresh, { icon: "refresh", iconOnly: true }),
      ),
      h("div.row", filter.element, picker),
      filter.problem,
      chips,
    ),
    body,
    footer,
  );

  const open = (/** @type {Row} */ row) => openTrace(view, row.trace_id, () => attempt(view, refresh));

  /**
   * @param {string} field
   * @param {string} value
   */
  const only = (field, value) => addCondition({ field, kind: "text", operator: "=", value });

  /** @param {string} key */
  function linked(key) {
    const plain = column(key, page.fields[key]);
    /** @type {Record<string, (row: Row) => HTMLElement | null>} */
    const links = {
      trace_id: (row) => link(row.trace_id.slice(0, 8), row.trace_id, () => open(row)),
      version: (row) =>
        row.version &&
        link(row.version, row.version, () => showVersion(view, row, () => only(key, row.version))),
    };
    if (key === "state" && page.rows.some((row) => row.state === "IN_PROGRESS")) plain.width = 120;
    // Versions often differ only in their last character.
    if (key === "version")
      plain.width = Math.min(
        220,
        Math.max(84, ...page.rows.map((row) => 20 + 9 * (row.version?.length ?? 0))),
      );
    return { ...plain, cell: links[key] ?? plain.cell };
  }

  /**
   * @param {Row} row
   * @param {Row | undefined} previous
   */
  function sessionHeading({ session_id: id }, previous) {
    if (previous?.session_id === id) return null;
    const totals = page.sessions.find((session) => session.session_id === id);
    if (!totals) return h("strong.muted", t("No session", "无会话"));
    const figures = [
      counted(totals.traces, "trace", "条追踪"),
      totals.tokens !== null && counted(totals.tokens, "token", "Token"),
      totals.cost !== null && money(totals.cost),
      totals.duration_ms !== null && duration(totals.duration_ms),
    ];
    return [
      icon("chat"),
      link(id, t("Show only this session", "只看此会话"), () => only("session_id", id)),
      h("span.muted.small", figures.filter(Boolean).join(" · ")),
      totals.errors > 0 && badge(counted(totals.errors, "error", "个错误"), "bad"),
    ];
  }

  /**
   * @param {string[] | null} ids Null stands for all.
   * @param {boolean} ticked
   */
  async function tick(ids, ticked) {
    selecting++;
    await call("select", { ids, selected: ticked }).finally(() => selecting--);
    draw(page);
  }

  function drawTable() {
    const { query, rows } = page;
    grid = table({
      label: t("Traces", "追踪"),
      columns: page.columns.map(linked),
      rows,
      id: (row) => row.trace_id,
      sort: { key: query.sort, descending: query.descending },
      onsort: ({ key, descending }) => ask({ sort: key, descending }),
      onopen: open,
      selected,
      onselect: tick,
      heading: query.grouped ? sessionHeading : undefined,
    });
    const nothing =
      query.where || query.search || query.conditions.length
        ? empty(
            "search",
            t("No trace matches", "没有匹配的追踪"),
            t("Change the filter or the search.", "请调整筛选条件或搜索词。"),
          )
        : empty(
            "trace",
            t("No traces yet", "还没有追踪"),
            t(
              "Record some with lab.record(), or load a file with lab.load().",
              "用 lab.record() 记录，或用 lab.load() 导入文件。",
            ),
          );
    fill(body, rows.length ? grid : nothing);
    /** @param {Condition} condition */
    const chip = (condition) =>
      conditionChip(condition, () =>
        ask({ conditions: query.conditions.filter((each) => each !== condition) }),
      );
    fill(chips, query.conditions.map(chip));
    group.ariaPressed = String(query.grouped);
    const sizes = [...new Set([10, 25, 50, 100, query.size])].sort((a, b) => a - b);
    fill(
      footer,
      selection,
      select(
        t("Rows on a page", "每页行数"),
        sizes.map((size) => [`${size}`, t(`${size} rows`, `${size} 行`)]),
        `${query.size}`,
        (size) => ask({ size: +size }),
      ),
      pager({ ...query, total: page.total }, (offset) => ask({ offset })),
    );
  }

  const selection = h("div.row.grow.selection");

  /** @param {Page} next */
  function draw(next) {
    if (JSON.stringify(next.query) !== JSON.stringify(page.query)) body.scrollTop = 0;
    page = next;
    // Ticks that the kernel has not confirmed yet are newer than this page.
    if (!selecting) {
      selected.clear();
      for (const id of page.selected) selected.add(id);
    }
    const content = JSON.stringify({ ...page, selected: null, selectedCount: null });
    if (content === drawn) grid?.markSelection();
    else drawTable();
    drawn = content;
    const size = count(page.selectedCount);
    const clear = button(t("Clear", "清除"), () => tick(null, false), { look: "link" });
    fill(selection, page.selectedCount > 0 && [t(`${size} selected`, `已选 ${size} 条`), clear]);
  }

  on("state", draw, signal);
  draw(first);
  root.append(view);
});

/**
 * @param {string} label
 * @param {string} title
 * @param {() => unknown} action
 */
function link(label, title, action) {
  return button(label, action, { look: "link", title, key: title + label });
}

/**
 * A filter is applied by Enter, since most of what is typed on the way to one is a mistake.
 * @param {string} value
 */
function filterBox(value) {
  const input = h("input.mono", {
    type: "search",
    value,
    spellcheck: false,
    ariaLabel: t("Filter expression", "筛选表达式"),
    placeholder: t(
      "Filter, then Enter: tokens > 500 and feedback.helpful = false",
      "输入条件后按回车：tokens > 500 and feedback.helpful = false",
    ),
  });
  const problem = h("div.problem", { role: "alert" });
  async function apply() {
    problem.textContent = await ask({ where: input.value }).then(() => "", messageOf);
    input.ariaInvalid = String(Boolean(problem.textContent));
  }
  onKeys(input, { Enter: apply });
  input.oninput = () => input.value || apply();
  return { element: h("div.inset", icon("filter"), input), problem };
}
