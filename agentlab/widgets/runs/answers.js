import { attempt, badge, button, empty, facts, section } from "../base/controls.js";
import { fill, h, live, onKeys } from "../base/dom.js";
import { checkbox, searchBox } from "../base/fields.js";
import { count, counted, time } from "../base/format.js";
import { icon } from "../base/icons.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { menuButton } from "../base/overlay.js";
import { pager, table } from "../base/table.js";
import { openTrace } from "../explorer/open.js";
import { column, fieldGroups } from "../traces/columns.js";
import { datasetLink, versionLink } from "./cases.js";
import { dot } from "./color.js";
import { extent, passFigure, scoreFigure } from "./figures.js";

/** @typedef {import("../traces/columns.js").Row} Row */
/** @typedef {import("../traces/columns.js").Column} Column */
/** @typedef {{search: string, sort: string, descending: boolean, grouped: boolean, offset: number, size: number}} Query */

/**
 * @typedef {object} Page
 * @property {import("./figures.js").Run} run
 * @property {Query} query
 * @property {number} total
 * @property {Record<string, import("../traces/columns.js").Kind>} fields
 * @property {string[]} columns
 * @property {Row[]} rows Each has `notes`: by score column, the reason or the error.
 * @property {Row[]} sessions
 */

/** @param {Partial<Query>} changes */
const ask = (changes) => call("query", { offset: 0, ...changes });
const refresh = () => call("refresh");
const close = () => call("open", { run_id: null });

/**
 * One run: its figures, above a table of its traces.
 * @param {Page} first
 */
export function answersView(first) {
  let page = first;
  const hint = t("Search id, request and response", "搜索 ID、请求和响应");
  const search = searchBox(hint, page.query.search, (text) => ask({ search: text }));
  const group = button(t("Group by session", "按会话分组"), () => ask({ grouped: !page.query.grouped }), {
    icon: "group",
  });
  const chooser = menuButton(t("Columns", "列"), (done) => columnChoices(page, done), { icon: "columns" });
  const reload = button(t("Refresh", "刷新"), refresh, { icon: "refresh", iconOnly: true });
  const head = h("div.stack.run-head");
  const body = h("div.scroll.answer-rows");
  const footer = h("div.footer.end");
  const element = h(
    "div",
    { tabIndex: -1 },
    head,
    h("div.toolbar", search.element, group, chooser, reload),
    body,
    footer,
  );
  // In the search box, Escape clears the text.
  onKeys(head, { Escape: () => attempt(element, close) });
  onKeys(body, { Escape: () => attempt(element, close) });

  const open = (/** @type {Row} */ row) =>
    openTrace(element, row.trace_id, () => attempt(element, () => call("labels")));

  /**
   * @param {Row} row
   * @param {Row | undefined} previous
   */
  function sessionHeading({ session_id: id }, previous) {
    if (previous?.session_id === id) return null;
    const totals = page.sessions.find((session) => session.session_id === id);
    if (!totals) return h("strong.muted", t("No session", "无会话"));
    return [
      icon("chat"),
      h("strong.clip", { title: id }, id),
      h("span.muted.small", counted(totals.traces, "trace", "条追踪")),
      totals.errors > 0 && badge(counted(totals.errors, "error", "个错误"), "bad"),
    ];
  }

  const drawHead = live(head, runHead);
  const drawTable = live(body, (/** @type {Page} */ { query, rows, columns, fields }) => {
    if (!rows.length)
      return query.search
        ? empty("search", t("No trace matches", "没有匹配的追踪"), t("Change the search.", "请调整搜索词。"))
        : empty("trace", t("This run has no traces", "此运行没有追踪"));
    /** @param {Row} row */
    const link = (row) =>
      button(row.trace_id.slice(0, 8), () => open(row), {
        look: "link",
        title: row.trace_id,
        key: row.trace_id,
      });
    const [ids, ...rest] = columns.map((key) => answerColumn(key, fields));
    return table({
      label: t("Traces", "追踪"),
      columns: [{ ...ids, cell: link }, ...rest],
      rows,
      id: (row) => row.trace_id,
      sort: { key: query.sort, descending: query.descending },
      onsort: ({ key, descending }) => ask({ sort: key, descending }),
      onopen: open,
      heading: query.grouped ? sessionHeading : undefined,
    });
  });

  /** @param {Page} next */
  function draw(next) {
    if (JSON.stringify(next.query) !== JSON.stringify(page.query)) body.scrollTop = 0;
    page = next;
    drawHead(page.run);
    drawTable(page);
    group.ariaPressed = String(page.query.grouped);
    fill(
      footer,
      pager({ ...page.query, total: page.total }, (offset) => ask({ offset })),
    );
  }

  return { element, draw, runId: first.run.run_id };
}

/** @param {import("./figures.js").Run} run */
function runHead(run) {
  const back = button(t("All runs", "全部运行"), close, { icon: "back", iconOnly: true });
  /** @type {[string, HTMLElement][]} */
  const scores = run.scores.map((score) => [score.scorer, scoreFigure(score)]);
  return [
    h("div.row", back, run.color && dot(run.color), h("h2.clip", { title: run.name }, run.name), extent(run)),
    h(
      "div.run-facts",
      facts([
        [t("Created", "创建时间"), time(run.created)],
        [t("Dataset", "数据集"), datasetLink(run)],
        [t("Version", "版本"), versionLink(run)],
      ]),
      facts([[t("Passed", "通过率"), passFigure(run)], ...scores]),
    ),
  ];
}

/** @returns {Record<string, Partial<Column>>} The columns that a run adds to a trace's, or shows its own way. */
function own() {
  /** @param {Row} row */
  const verdict = ({ passed }) =>
    passed === null
      ? null
      : passed
        ? badge(t("Pass", "通过"), "good", "check")
        : badge(t("Fail", "未通过"), "bad", "close");
  /** @param {Row} row */
  const ms = ({ duration_ms: value }) =>
    value === null ? null : value < 10 ? value.toFixed(2) : count(Math.round(value));
  /** @param {Row} row */
  const response = (row) =>
    row.response ?? (row.error && h("span.bad.toned", { title: row.error }, row.error));
  return {
    response: { cell: response },
    duration_ms: { label: t("Time (ms)", "耗时 (ms)"), width: 98, cell: ms },
    passed: { label: t("Result", "结果"), width: 94, cell: verdict },
    overall: { label: t("Overall score", "总分"), width: 116 },
    case_id: { label: t("Case", "用例") },
    trial: { label: t("Trial", "试次"), width: 72 },
    error: { label: t("Error message", "错误信息"), width: 200 },
  };
}

/**
 * @param {string} key
 * @param {Page["fields"]} fields
 * @returns {Column}
 */
function answerColumn(key, fields) {
  const plain = { ...column(key, fields[key]), ...own()[key] };
  if (!key.startsWith("scores.")) return plain;
  /** @param {Row} row */
  function cell(row) {
    const note = row.notes[key];
    if (!note) return plain.cell(row);
    const shown = note.error
      ? badge(t("Error", "出错"), "warn", "alert")
      : (plain.cell(row) ?? h("span.muted", row.state === "ERROR" ? "–" : t("n/a", "不适用")));
    return h("span", { title: note.text }, shown);
  }
  return { ...plain, width: Math.max(92, plain.width ?? 0), cell };
}

/**
 * @param {Page} page
 * @param {() => void} done
 */
function columnChoices({ fields, columns }, done) {
  const chosen = new Set(columns);
  /** @param {string} key */
  function box(key) {
    /** @param {boolean} wanted */
    function toggle(wanted) {
      wanted ? chosen.add(key) : chosen.delete(key);
      return call("columns", { columns: [...chosen] });
    }
    return checkbox(answerColumn(key, fields).label, chosen.has(key), toggle, {
      key,
      disabled: key === "trace_id",
    });
  }
  const [[, attributes], ...labels] = fieldGroups(fields).map(
    ([title, found]) => /** @type {[string, string[]]} */ ([title, found.map(({ key }) => key)]),
  );
  labels.push([t("Attributes", "属性"), [...new Set([...attributes, ...Object.keys(own())])]]);
  const reset = () => call("columns", { columns: null }).then(done);
  return [
    ...labels.map(([title, keys]) => section(title, h("div.answer-columns", keys.map(box)))),
    h("div", button(t("Reset", "恢复默认"), reset, { look: "link" })),
  ];
}
