const PAGE = 20;
const PRINTED_OPEN = 3;
const PRINT_WIDTH = 680;

const WORDS =
  document.documentElement.lang === "zh"
    ? { all: "全部", search: "搜索", more: "显示更多", shown: "已显示 {shown} 条，共 {found} 条" }
    : { all: "all", search: "Search", more: "Show more", shown: "{shown} of {found} shown" };

/** @type {any} */
const Plotly = Reflect.get(window, "Plotly");

/** @param {string} tag @param {object} properties */
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** @type {Record<string, string>} */
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&#34;": '"', "&#39;": "'", "&nbsp;": " " };

/** The text of the template's own markup, without the cost of parsing it. @param {string} html */
const readable = (html) =>
  html
    .replace(/<\/?mark>/g, "")
    .replace(/<[^>]*>/g, " ")
    .replace(/&#?\w+;/g, (entity) => ENTITIES[entity] ?? entity);

/** Show a list a page at a time, under a search box and a button for each kind. @param {Element} list */
function paginate(list) {
  const rest = list.querySelector("script")?.text.split("</details>").slice(0, -1) ?? [];
  /** @type {{ html: string, kind: string, node?: HTMLElement, text?: string }[]} */
  const rows = [
    ...[...list.querySelectorAll("details")].map((node) => node.outerHTML),
    ...rest.map((html) => `${html}</details>`),
  ].map((html) => ({ html, kind: html.match(/data-kind="([^"]*)"/)?.[1] ?? "" }));
  const search = document.createElement("input");
  Object.assign(search, { type: "search", placeholder: WORDS.search, ariaLabel: WORDS.search });
  const status = make("span", { role: "status" });
  const more = make("button", { textContent: WORDS.more });
  let kind = WORDS.all;
  let limit = PAGE;

  const counts = new Map([[WORDS.all, rows.length]]);
  for (const row of rows) counts.set(row.kind, (counts.get(row.kind) ?? 0) + 1);
  const buttons = [...counts].map(([value, count]) =>
    make("button", {
      value,
      textContent: `${value} ${count.toLocaleString("en")}`,
      onclick: () => restart(value),
    }),
  );

  function show() {
    const query = search.value.trim().toLowerCase();
    const matching = rows.filter((row) => {
      if (query) row.text ??= readable(row.html).toLowerCase();
      return (kind === WORDS.all || row.kind === kind) && (!query || row.text?.includes(query));
    });
    const found = matching.length;
    for (const row of matching.slice(0, limit)) row.node ??= make("div", { innerHTML: row.html });
    list.replaceChildren(...matching.slice(0, limit).flatMap((row) => row.node ?? []));
    for (const button of buttons) button.ariaPressed = String(button.getAttribute("value") === kind);
    status.textContent = WORDS.shown
      .replace("{shown}", Math.min(found, limit).toLocaleString("en"))
      .replace("{found}", found.toLocaleString("en"));
    more.hidden = found <= limit;
  }

  /** @param {string} chosen */
  function restart(chosen) {
    kind = chosen;
    limit = PAGE;
    show();
  }

  search.oninput = () => restart(kind);
  more.onclick = () => {
    limit += 5 * PAGE;
    show();
  };
  const filter = make("div", { className: "filter" });
  const footer = make("div", { className: "more" });
  filter.append(...(counts.size > 2 ? buttons : []), search);
  footer.append(more, status);
  list.before(filter);
  list.after(footer);
  show();
}

for (const list of document.querySelectorAll(".items")) paginate(list);

const charts = [...document.querySelectorAll(".chart")];
for (const chart of charts) {
  const { data, layout } = JSON.parse(chart.getAttribute("data-figure") ?? "");
  Plotly.newPlot(chart, data, layout, { displayModeBar: false, showSendToCloud: false, responsive: true });
}

/** @type {HTMLDetailsElement[]} */
let opened = [];
addEventListener("beforeprint", () => {
  for (const chart of charts) Plotly.relayout(chart, { width: PRINT_WIDTH });
  const shown = [...document.querySelectorAll("details")];
  opened = shown.some((row) => row.open) ? [] : shown.slice(0, PRINTED_OPEN);
  for (const row of opened) row.open = true;
});
addEventListener("afterprint", () => {
  for (const chart of charts) Plotly.relayout(chart, { width: null, autosize: true });
  for (const row of opened) row.open = false;
});
