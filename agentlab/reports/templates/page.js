const PAGE = 20;
const PRINTED_OPEN = 3;
const PRINT_WIDTH = 680;

const WORDS =
  document.documentElement.lang === "zh"
    ? { all: "全部", search: "搜索", more: "显示更多", shown: "已显示 {shown} 条，共 {found} 条" }
    : { all: "all", search: "Search", more: "Show more", shown: "{shown} of {found} shown" };

/** @type {any} */
const Plotly = Reflect.get(window, "Plotly");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 */
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** Show a list a page at a time, under a search box and a button for each kind. @param {Element} list */
function paginate(list) {
  const rows = [...list.querySelectorAll("details")];
  const search = make("input", { type: "search", placeholder: WORDS.search, ariaLabel: WORDS.search });
  const status = make("span", { role: "status" });
  const more = make("button", { textContent: WORDS.more });
  /** @type {string[]} */
  let texts = [];
  let kind = WORDS.all;
  let limit = PAGE;

  const counts = new Map([[WORDS.all, rows.length]]);
  for (const { dataset } of rows) counts.set(dataset.kind ?? "", (counts.get(dataset.kind ?? "") ?? 0) + 1);
  const buttons = [...counts].map(([value, count]) =>
    make("button", { value, textContent: `${value} ${count.toLocaleString("en")}`, onclick: () => restart(value) }),
  );

  function show() {
    const query = search.value.trim().toLowerCase();
    if (query && !texts.length) texts = rows.map((row) => (row.textContent ?? "").toLowerCase());
    let found = 0;
    rows.forEach((row, at) => {
      const matches = (kind === WORDS.all || row.dataset.kind === kind) && (!query || texts[at].includes(query));
      row.hidden = !matches || ++found > limit;
    });
    for (const button of buttons) button.ariaPressed = String(button.value === kind);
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
  list.classList.add("paged");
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
  const shown = [...document.querySelectorAll("details")].filter((row) => !row.hidden);
  opened = shown.some((row) => row.open) ? [] : shown.slice(0, PRINTED_OPEN);
  for (const row of opened) row.open = true;
});
addEventListener("afterprint", () => {
  for (const chart of charts) Plotly.relayout(chart, { width: null, autosize: true });
  for (const row of opened) row.open = false;
});
