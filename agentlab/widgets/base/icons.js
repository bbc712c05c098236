// Outlines on a 16 by 16 grid.
const CIRCLE = "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0";
const PATHS = {
  agent: "M3 5.5h10v7.5H3zM8 5.5v-3M6 8.5v1.5M10 8.5v1.5M1 8v2.5M15 8v2.5",
  alert: `${CIRCLE}M8 5v3.5M8 11v.01`,
  back: "M13 8H3M7 4 3 8l4 4",
  bolt: "M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z",
  chain: "M6.5 9.5l3-3M7 4.5l1-1a3.18 3.18 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1A3.18 3.18 0 0 1 3.5 8l1-1",
  chat: "M2 3h12v8.5H7.5l-3 2.5v-2.5H2z",
  check: "m3 8.5 3.5 3.5L13 4.5",
  clock: `${CIRCLE}M8 4.5V8l2.5 1.5`,
  close: "m4 4 8 8M12 4l-8 8",
  code: "M5 4.5 1.5 8 5 11.5M11 4.5 14.5 8 11 11.5M9 3 7 13",
  columns: "M2 3h12v10H2zM6 3v10M10 3v10",
  copy: "M5.5 5.5h8v8h-8zM10.5 3v-.5h-8v8H3",
  database: "M13 4c0 2.6-10 2.6-10 0s10-2.6 10 0v8c0 2.6-10 2.6-10 0V4M3 8c0 2.6 10 2.6 10 0",
  down: "m4 6 4 4 4-4",
  download: "M8 2v8.5M4.5 7 8 10.5 11.5 7M2.5 13.5h11",
  edit: "m2.5 13.5.7-3.2 7.8-7.8 2.5 2.5-7.8 7.8zM9.5 4 12 6.5",
  file: "M3.5 2h6l3 3v9h-9zM6 8h4M6 11h4",
  filter: "M2 3h12L9.5 8.5v4l-3 1.5V8.5z",
  flag: "M3.5 14V2.5h9l-2 3 2 3h-9",
  fork: "M8 14V9L3 3M8 9l5-6M3 6V3h3M13 6V3h-3",
  group: "M2 3h12M5 6.5h9M2 10h12M5 13.5h9",
  image: "M2 3h12v10H2zM2 11l3.5-3.5 3 3L11 8l3 3M10.5 5.5v.01",
  left: "M10 4 6 8l4 4",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  model: "M8 2c.6 3.6 2.4 5.4 6 6-3.6.6-5.4 2.4-6 6-.6-3.6-2.4-5.4-6-6 3.6-.6 5.4-2.4 6-6z",
  person: "M10.5 5a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M3 14c0-5.5 10-5.5 10 0",
  play: "M4.5 3v10L13 8z",
  plus: "M8 3v10M3 8h10",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.7-4l1.7 1.5M13.5 2v3.5H10",
  right: "m6 4 4 4-4 4",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M10.5 10.5 14 14",
  send: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  shield: "M8 1.5 13.5 3.5c0 6-1.5 9-5.5 11-4-2-5.5-5-5.5-11z",
  skip: "M3.5 3.5v9L10 8zM12.5 3.5v9",
  stop: "M4.5 4.5h7v7h-7z",
  tag: "M2 2.5h6l6 6L8.5 14 2 8zM5 5.5v.01",
  thumbDown: "M11 9V2.5h3V9zM11 9l-2.5 5C7 14 6.5 13 7 10H2l1.3-7.5H11",
  thumbUp: "M5 7v6.5H2V7zM5 7l2.5-5C9 2 9.5 3 9 6h5l-1.3 7.5H5",
  tool: "M10.5 2a3.7 3.7 0 0 0-3.5 5l-4.6 4.6a1.4 1.4 0 0 0 2 2L9 9a3.7 3.7 0 0 0 5-3.5L12 7 9.5 6.5 9 4z",
  trace: "M2 3.5h7M5 8h9M7.5 12.5H12",
  trash: "M2.5 4h11M6 4V2h4v2M4 4l.6 10h6.8L12 4M6.7 7v4M9.3 7v4",
  undo: "M5.5 3 2.5 6l3 3M2.5 6h7.5a3.5 3.5 0 0 1 0 7H7",
  up: "m4 10 4-4 4 4",
  upload: "M8 10.5V2M4.5 5.5 8 2l3.5 3.5M2.5 13.5h11",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  svg.appendChild(document.createElementNS(svg.namespaceURI, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
