import { attempt, button, empty, spinner } from "../base/controls.js";
import { fill, h, onKeys } from "../base/dom.js";
import { searchBox } from "../base/fields.js";
import { count, counted, duration } from "../base/format.js";
import { icon } from "../base/icons.js";
import { latestCall } from "../base/kernel.js";
import { t } from "../base/language.js";
import { kindColour, kindMark } from "./kinds.js";

const ROW = 28;
/** Rows that exist at any time: more than the tallest view shows. */
const WINDOW = 50;
const LEVELS = 12;

/**
 * The span tree with time bars. Only the rows in sight are drawn.
 * @param {string} traceId
 * @param {import("./spans.js").Spans} spans
 * @param {number} initial The position that is selected at first.
 * @param {(at: number) => unknown} onselect
 */
export function timeline(traceId, spans, initial, onselect) {
  let selected = initial;
  /** @type {number[]} */
  let rows = [];
  /** @type {Set<number>} */
  const folded = new Set();
  /** @type {Map<string, Set<number>>} */
  const filters = new Map();
  /** @type {Set<number> | null} */
  let matches = null;
  let drawnFrom = -1;

  const sheet = h("div.tree-sheet");
  const tree = h("div.tree.scroll", { role: "tree", tabIndex: 0, ariaLabel: t("Spans", "跨度") }, sheet);
  const tally = h("span.grow.clip", { role: "status" });

  function layOut() {
    const [first, ...others] = filters.values();
    matches = first ? new Set([...first].filter((at) => others.every((set) => set.has(at)))) : null;
    const kept = matches && spans.withAncestors(matches);
    rows = [];
    for (let at = 0; at < spans.size; at = folded.has(at) ? spans.end[at] : at + 1) {
      if (!kept || kept.has(at)) rows.push(at);
    }
    const total = counted(spans.size, "span", "个跨度");
    tally.textContent = matches
      ? t(`${count(matches.size)} of ${total}`, `${total}中的 ${count(matches.size)} 个`)
      : total;
    sheet.style.height = rows.length ? `${rows.length * ROW}px` : "";
    draw(true);
  }

  /** @param {boolean} [changed] */
  function draw(changed) {
    const from = Math.max(0, Math.min(Math.floor(tree.scrollTop / ROW / 5) * 5 - 10, rows.length - WINDOW));
    if (from === drawnFrom && !changed) return;
    drawnFrom = from;
    const near = rows.slice(from, from + WINDOW);
    const depths = near.map((at) => spans.depth[at]);
    // Deep in a tree, indent from the shallowest row nearby, and more finely.
    const base = Math.min(...depths);
    const indent = 14 * Math.min(1, LEVELS / (Math.max(...depths) - base || 1));
    sheet.style.paddingTop = `${from * ROW}px`;
    const lines = near.map((at) => line(at, (spans.depth[at] - base) * indent));
    fill(sheet, lines, !rows.length && empty("search", t("No span matches", "没有匹配的跨度")));
    tree.setAttribute("aria-activedescendant", `span-${selected}`);
  }

  /**
   * @param {number} at
   * @param {number} indent
   */
  function line(at, indent) {
    const parent = spans.end[at] > at + 1;
    const failed = spans.failed.has(at);
    const taken = spans.duration[at];
    const percent = (/** @type {number} */ ms) => `${(100 * ms) / (spans.extent || 1)}%`;
    const width = percent(spans.running.has(at) ? spans.extent - spans.start[at] : (taken ?? 0));
    const colour = failed ? "var(--bad)" : kindColour(spans.kind[at]);
    /** @param {MouseEvent} event */
    const toggle = (event) => {
      event.stopPropagation();
      fold(at, !folded.has(at));
    };
    /**
     * @param {import("../base/icons.js").Icon} mark
     * @param {string} tone
     * @param {string} title
     */
    const flag = (mark, tone, title) =>
      h("span.flag.toned", { class: tone, title, role: "img", ariaLabel: title }, icon(mark));
    return h(
      "div.tree-row",
      {
        id: `span-${at}`,
        role: "treeitem",
        class: [spans.slowest.has(at) && "slowest", matches?.has(at) === false && "dimmed"]
          .filter(Boolean)
          .join(" "),
        ariaLevel: String(spans.depth[at] + 1),
        ariaSelected: String(at === selected),
        ariaExpanded: parent ? String(!folded.has(at)) : undefined,
        onclick: () => select(at),
      },
      h(
        "span.chevron",
        { style: `margin-left: ${indent}px`, onclick: parent ? toggle : null },
        parent && icon("right"),
      ),
      kindMark(spans.kind[at]),
      h("span.clip.span-name", { title: spans.name[at], class: failed && "bad toned" }, spans.name[at]),
      failed && flag("alert", "bad", t("Error", "错误")),
      spans.detached.has(at) &&
        h(
          "span.badge.warn",
          { title: t("Its parent is not in the trace", "其父跨度不在此追踪中") },
          t("Detached", "已脱离"),
        ),
      spans.slowest.has(at) && flag("bolt", "warn", t("On the slowest path", "位于最慢路径")),
      h("span.took.numeric", spans.running.has(at) ? spinner() : duration(taken)),
      h(
        "span.track",
        spans.extent > 0 &&
          h("span.bar", { style: `left: ${percent(spans.start[at])}; width: ${width}; color: ${colour}` }),
      ),
    );
  }

  /** @param {number | undefined} at */
  function select(at) {
    if (at === undefined || at < 0) return;
    selected = at;
    const top = rows.indexOf(at) * ROW;
    tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + ROW - tree.clientHeight));
    draw(true);
    attempt(tree, () => onselect(at));
  }

  /**
   * @param {number} at
   * @param {boolean} closed
   */
  function fold(at, closed) {
    if (closed) folded.add(at);
    else folded.delete(at);
    layOut();
  }

  /**
   * @param {string} name
   * @param {Set<number> | null} positions
   */
  function filter(name, positions) {
    if (positions) filters.set(name, positions);
    else filters.delete(name);
    folded.clear();
    tree.scrollTop = 0;
    layOut();
    if (matches && !matches.has(selected)) select(rows.find((at) => matches?.has(at)));
  }

  const move = (/** @type {number} */ by) =>
    select(rows[Math.max(0, Math.min(rows.length - 1, rows.indexOf(selected) + by))]);
  const isOpen = () => spans.end[selected] > selected + 1 && !folded.has(selected);
  tree.onscroll = () => draw();
  // A hidden element loses its scroll position without an event.
  new ResizeObserver(() => draw()).observe(tree);
  onKeys(tree, {
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    PageDown: () => move(10),
    PageUp: () => move(-10),
    Home: () => select(rows[0]),
    End: () => select(rows.at(-1)),
    ArrowLeft: () => (isOpen() ? fold(selected, true) : select(spans.parent[selected])),
    ArrowRight: () => (folded.has(selected) ? fold(selected, false) : move(1)),
  });

  const search = latestCall();
  const keyword = searchBox(t("Filter spans", "筛选跨度"), "", async (text) => {
    /** @type {string[] | null} */
    const ids = await search("search_spans", { trace_id: traceId, keyword: text });
    filter("keyword", ids && text ? new Set(ids.map((id) => spans.position.get(id) ?? -1)) : null);
  });
  /**
   * @param {string} label
   * @param {import("../base/icons.js").Icon} mark
   * @param {Set<number>} positions
   */
  function only(label, mark, positions) {
    /** @param {HTMLButtonElement} element */
    const toggle = (element) => {
      filter(label, filters.has(label) ? null : positions);
      element.ariaPressed = String(filters.has(label));
    };
    return positions.size > 0 && button(label, toggle, { icon: mark, look: "quiet", pressed: false });
  }

  layOut();
  return h(
    "div.timeline",
    h(
      "div.toolbar",
      keyword.element,
      only(t("Slowest path", "最慢路径"), "bolt", spans.slowest),
      only(
        t(`Errors (${count(spans.failed.size)})`, `错误（${count(spans.failed.size)}）`),
        "alert",
        spans.failed,
      ),
    ),
    h(
      "div.axis",
      tally,
      h("span.track", spans.extent > 0 && [h("span", "0"), h("span", duration(spans.extent))]),
    ),
    tree,
  );
}
