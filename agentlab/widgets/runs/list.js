import { button, empty } from "../base/controls.js";
import { fill, h, live } from "../base/dom.js";
import { count, counted, time } from "../base/format.js";
import { call, state } from "../base/kernel.js";
import { t } from "../base/language.js";
import { confirmed } from "../base/overlay.js";
import { pager, table } from "../base/table.js";
import { datasetLabel, datasetLink, versionLink } from "./cases.js";
import { colorButton } from "./color.js";
import { extent, passFigure, scoreFigure } from "./figures.js";

/** @typedef {import("./figures.js").Run} Run */
/** @typedef {import("../base/table.js").Column<Run>} Column */

/**
 * @typedef {object} List
 * @property {{sort: string, descending: boolean, offset: number, size: number}} query
 * @property {number} total
 * @property {Run[]} runs
 * @property {[string, string][]} selected Ids and names, on all pages.
 * @property {boolean} writable
 */

const NAMED = 8; // runs that a confirmation lists

/** @param {Run} run */
const open = ({ run_id }) => call("open", { run_id });

/** The table of runs. */
export function runList() {
  /** @type {Set<string>} */
  const selected = new Set();
  let selecting = 0;
  /** @type {ReturnType<typeof table> | undefined} */
  let grid;
  const selection = h("div.row");
  const size = h("span.muted");
  const body = h("div.scroll.run-rows");
  const footer = h("div.footer.end");
  const refresh = button(t("Refresh", "刷新"), () => call("refresh"), { icon: "refresh", iconOnly: true });
  const toolbar = h("div.toolbar", h("div.row.grow", h("h2", t("Runs", "运行")), size), selection, refresh);
  const element = h("div", { tabIndex: -1 }, toolbar, body, footer);

  /**
   * @param {string[]} ids
   * @param {boolean} ticked
   */
  async function tick(ids, ticked) {
    selecting++;
    await call("select", { ids, ticked }).finally(() => selecting--);
    draw(state());
  }

  /** @param {[string, string][]} runs Ids and names. */
  async function remove(runs) {
    const title = t(`Delete ${counted(runs.length, "run", "")}?`, `删除 ${count(runs.length)} 个运行？`);
    const more = runs.length - NAMED;
    const names = runs.slice(0, NAMED).map(([, name]) => h("li.exact", name));
    const text = [
      h(
        "ul.doomed",
        names,
        more > 0 && h("li.muted", t(`and ${count(more)} more`, `另有 ${count(more)} 个`)),
      ),
      t(
        "This cannot be undone. The traces and their labels stay in the lab.",
        "此操作无法撤销。追踪及其标注会保留。",
      ),
    ];
    if (await confirmed(element, title, text, t("Delete", "删除")))
      await call("delete", { ids: runs.map(([id]) => id) });
  }

  const drawTable = live(body, (/** @type {Omit<List, "selected">} */ { query, runs, writable }) => {
    grid = undefined;
    if (!runs.length) {
      const hint = t(
        "Make one with lab.evaluate(), or load one with lab.load_run().",
        "用 lab.evaluate() 创建，或用 lab.load_run() 导入。",
      );
      return empty("play", t("No runs yet", "还没有运行"), hint);
    }
    /** @param {Run} run */
    const bin = ({ run_id, name, state: stage }) =>
      button(t(`Delete ${name}`, `删除 ${name}`), () => remove([[run_id, name]]), {
        icon: "trash",
        iconOnly: true,
        disabled: !writable || stage === "running",
        key: `delete-${run_id}`,
      });
    grid = table({
      label: t("Runs", "运行"),
      columns: [...columns(runs, writable), { key: "delete", label: "", width: 44, cell: bin }],
      rows: runs,
      id: (run) => run.run_id,
      sort: { key: query.sort, descending: query.descending },
      onsort: ({ key, descending }) => call("list", { sort: key, descending, offset: 0 }),
      onopen: open,
      selected,
      onselect: tick,
    });
    return grid;
  });

  /** @param {List} list */
  function draw({ query, total, runs, writable, selected: ticked }) {
    // Ticks that the kernel has not confirmed yet are newer than this state.
    if (!selecting) {
      selected.clear();
      for (const [id] of ticked) selected.add(id);
    }
    drawTable({ query, total, runs, writable });
    grid?.markSelection();
    size.textContent = total ? count(total) : "";
    fill(
      selection,
      ticked.length > 0 && [
        h("span", t(`${count(ticked.length)} selected`, `已选 ${count(ticked.length)} 个`)),
        button(t("Clear", "清除"), () => tick([...selected], false), { look: "link" }),
        button(t("Delete selected", "删除所选"), () => remove(ticked), {
          icon: "trash",
          disabled: !writable,
        }),
      ],
    );
    footer.hidden = total <= query.size;
    fill(
      footer,
      pager({ ...query, total }, (offset) => call("list", { offset })),
    );
  }

  /** @param {string | undefined} runId */
  function focus(runId) {
    const row = [...body.querySelectorAll("tr")].find((each) => each.dataset.key === `row-${runId}`);
    (row ?? element).focus({ preventScroll: true });
  }

  return { element, draw, focus };
}

/**
 * @param {Run[]} runs
 * @param {boolean} writable
 * @returns {Column[]}
 */
function columns(runs, writable) {
  /** @param {Run} run */
  function name(run) {
    const link = button(run.name, () => open(run), {
      look: "link",
      title: run.name,
      key: `open-${run.run_id}`,
    });
    return h("div.run-name", colorButton(run, writable), h("div.grow", link, extent(run)));
  }
  /** @param {Run} run */
  function created(run) {
    const [day, hour] = time(run.created).split(" ");
    return h("div.figure", day, " ", h("div.figure-notes", hour));
  }
  /** @param {(run: Run) => string | null} text */
  const fit = (text) =>
    Math.min(190, Math.max(76, ...runs.map((run) => 18 + 7.5 * (text(run)?.length ?? 0))));
  /** @type {Column[]} */
  const all = [
    { key: "name", label: t("Run", "运行名称"), width: 196, grow: true, cell: name },
    { key: "created_ns", label: t("Created", "创建时间"), width: 92, cell: created },
    {
      key: "dataset",
      label: t("Dataset", "数据集"),
      width: fit(datasetLabel),
      cell: datasetLink,
    },
    { key: "version", label: t("Version", "版本"), width: fit((run) => run.version), cell: versionLink },
  ];
  if (runs.some((run) => run.totals.pass_rate != null))
    all.push({
      key: "pass_rate",
      label: t("Passed", "通过率"),
      width: room(runs.map(passFigure)),
      numeric: true,
      cell: passFigure,
    });
  for (const [scorer, scores] of Map.groupBy(
    runs.flatMap((run) => run.scores),
    (score) => score.scorer,
  )) {
    const mixed = new Set(scores.map((score) => score.version)).size > 1;
    /** @param {Run} run */
    const cell = (run) => {
      const score = run.scores.find((each) => each.scorer === scorer);
      return score && scoreFigure(score, mixed);
    };
    const width = room(runs.map(cell));
    all.push({ key: `scores.${scorer}`, label: scorer, icon: "model", width, numeric: true, cell });
  }
  return all.map((column) => ({ ...column, sortable: true }));
}

/**
 * A width that cuts no digit off these figures.
 * @param {(HTMLElement | null | undefined)[]} figures
 */
function room(figures) {
  const lines = figures.flatMap((figure) => [...(figure?.children ?? [])]);
  // A Chinese character is twice as wide, and a separator stands between the notes.
  const width = (/** @type {Element} */ line) =>
    7 * line.textContent.replace(/\p{Script=Han}/gu, "xx").length + 8 * line.children.length;
  return Math.max(120, ...lines.map((line) => 12 + width(line)));
}
