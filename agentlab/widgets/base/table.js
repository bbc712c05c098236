import { attempt, button } from "./controls.js";
import { h, onKeys } from "./dom.js";
import { checkbox } from "./fields.js";
import { count, NONE } from "./format.js";
import { icon } from "./icons.js";
import { t } from "./language.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{key: string, descending: boolean}} Sort */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} key
 * @property {string} label
 * @property {(row: Row) => Child} cell
 * @property {number} [width] In pixels; the least, if it grows.
 * @property {boolean} [grow] Shares the width that is left over.
 * @property {boolean} [numeric]
 * @property {boolean} [sortable]
 * @property {import("./icons.js").Icon} [icon]
 * @property {string} [title]
 */

/**
 * @template Row
 * @typedef {object} TableOptions
 * @property {string} label
 * @property {Column<Row>[]} columns
 * @property {Row[]} rows
 * @property {(row: Row) => string} id
 * @property {Sort} [sort]
 * @property {(sort: Sort) => unknown} [onsort]
 * @property {(row: Row) => unknown} [onopen] On a click, or Enter.
 * @property {Set<string>} [selected] Adds check boxes, which change this set.
 * @property {(ids: string[], selected: boolean) => unknown} [onselect]
 * @property {(row: Row, previous: Row | undefined) => Child} [heading] A line across the table, above a row.
 */

/**
 * One page of rows; put it in a `div.scroll`. The arrow keys move, Space selects and Enter opens.
 * After changing `selected` yourself, call `markSelection` on the result.
 * @template Row
 * @param {TableOptions<Row>} options
 */
export function table(options) {
  const { columns, rows, id, selected } = options;
  const ids = rows.map(id);

  /**
   * @param {string[]} changed
   * @param {boolean} checked
   */
  function choose(changed, checked) {
    for (const each of changed) checked ? selected?.add(each) : selected?.delete(each);
    markSelection();
    return options.onselect?.(changed, checked);
  }

  function markSelection() {
    if (!selected) return;
    const [all, ...boxes] = element.querySelectorAll(/** @type {"input"} */ (".tick input"));
    boxes.forEach((box, index) => {
      box.checked = selected.has(ids[index]);
      box.tabIndex = -1;
    });
    all.checked = ids.length > 0 && ids.every((each) => selected.has(each));
    all.indeterminate = !all.checked && ids.some((each) => selected.has(each));
  }

  /**
   * @param {string} label
   * @param {string[]} group
   */
  const tick = (label, group) => checkbox(label, false, (on) => choose(group, on), { hideLabel: true });

  const lines = rows.map((row, index) => {
    const line = h(
      "tr",
      { key: `row-${ids[index]}`, tabIndex: index ? -1 : 0, class: options.onopen && "opens" },
      selected && h("td.tick", tick(t(`Select ${ids[index]}`, `选择 ${ids[index]}`), [ids[index]])),
      columns.map((column) => cell(column, row)),
    );
    const open = () => attempt(line, () => options.onopen?.(row));
    line.onclick = (event) => {
      const control = /** @type {Element} */ (event.target).closest("button, a, input, select, .tick");
      if (!control && !getSelection()?.toString()) open();
    };
    onKeys(line, {
      ArrowDown: () => lines[index + 1]?.focus(),
      ArrowUp: () => lines[index - 1]?.focus(),
      Enter: open,
      " ": () => attempt(line, () => selected && choose([ids[index]], !selected.has(ids[index]))),
    });
    return line;
  });

  const body = lines.map((line, index) => {
    const heading = options.heading?.(rows[index], rows[index - 1]);
    const colSpan = columns.length + (selected ? 1 : 0);
    return [heading ? h("tr.heading", h("td", { colSpan }, h("div.row", heading))) : null, line];
  });
  const head = h(
    "tr",
    selected && h("th.tick", tick(t("Select this page", "选择本页"), ids)),
    columns.map((column) => header(column, options)),
  );
  const least = columns.reduce((sum, column) => sum + (column.width ?? 120), selected ? 36 : 0);
  const style = `min-width: ${least}px`;
  const element = h("table.table", { ariaLabel: options.label, style }, h("thead", head), h("tbody", body));
  markSelection();
  return Object.assign(element, { markSelection });
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row} row
 */
function cell(column, row) {
  const content = column.cell(row) ?? NONE;
  if (content === NONE) return h("td.faint", { class: column.numeric && "numeric" }, NONE);
  const title = typeof content === "string" && content.length > 12 ? content : undefined;
  return h("td", { class: column.numeric && "numeric", title }, content);
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {TableOptions<Row>} options
 */
function header(column, { sort, onsort }) {
  const sorted = sort?.key === column.key ? sort : undefined;
  const label = [column.icon && icon(column.icon), h("span.clip", column.label)];
  const next = { key: column.key, descending: sorted ? !sorted.descending : Boolean(column.numeric) };
  const onclick = () => attempt(element, () => onsort?.(next));
  const element = h(
    "th",
    {
      scope: "col",
      class: column.numeric && "numeric",
      title: column.title ?? column.label,
      style: column.grow ? undefined : `width: ${column.width ?? 120}px`,
      ariaSort: sorted && (sorted.descending ? "descending" : "ascending"),
    },
    column.sortable
      ? h(
          "button",
          { key: `sort-${column.key}`, onclick },
          label,
          sorted && icon(sorted.descending ? "down" : "up"),
        )
      : h("div", label),
  );
  return element;
}

/**
 * "26–50 of 1,204" between buttons that turn the page.
 * @param {{offset: number, size: number, total: number}} page
 * @param {(offset: number) => unknown} onpage
 */
export function pager({ offset, size, total }, onpage) {
  const range = total ? `${count(offset + 1)}–${count(Math.min(offset + size, total))}` : "0";
  const pages = Math.max(1, Math.ceil(total / size));
  const number = h("input.page-number", {
    value: String(Math.floor(offset / size) + 1),
    inputMode: "numeric",
    ariaLabel: t("Page", "页码"),
    key: "page",
  });
  const wanted = () => Math.min(pages, Math.max(1, Number.parseInt(number.value, 10) || 1));
  onKeys(number, { Enter: () => attempt(number, () => onpage((wanted() - 1) * size)) });
  /**
   * @param {string} label
   * @param {"left" | "right"} mark
   * @param {number} target
   */
  const turn = (label, mark, target) =>
    button(label, () => onpage(target), {
      icon: mark,
      iconOnly: true,
      disabled: target < 0 || target >= total,
    });
  return h(
    "nav.row.pager",
    h(
      "span.muted",
      { role: "status" },
      t(`${range} of ${count(total)}`, `第 ${range} 条，共 ${count(total)} 条`),
    ),
    turn(t("Previous page", "上一页"), "left", offset - size),
    number,
    h("span.muted", `/ ${count(pages)}`),
    turn(t("Next page", "下一页"), "right", offset + size),
  );
}
