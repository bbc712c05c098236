import { button, notice } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { dialog } from "../base/overlay.js";
import { pager, table } from "../base/table.js";
import { showVersion } from "../traces/version.js";

/** @typedef {import("./figures.js").Run} Run */
/** @typedef {(string | null)[]} Row */
/** @typedef {{newest: number | null, columns: string[], rows: Row[], offset: number, size: number, total: number}} Page */

/** @param {Run} run */
export function datasetLabel({ dataset, dataset_version: version }) {
  return version ? `${dataset} #${version}` : (dataset ?? t("Unnamed", "未命名"));
}

/**
 * Opens the cases that a run was given.
 * @param {Run} run
 */
export function datasetLink(run) {
  const label = datasetLabel(run);
  const options = { title: label, key: `cases-${run.run_id}` };
  return button(label, (origin) => showCases(origin, run, label), { look: "link", ...options });
}

/**
 * Opens the agent version that a run measured.
 * @param {Run} run
 */
export function versionLink({ run_id, version, agent }) {
  if (!version) return "-";
  const open = (/** @type {Element} */ origin) => showVersion(origin, { version, name: agent });
  return button(version, open, { look: "link", title: version, key: `version-${run_id}` });
}

/**
 * @param {Element} origin
 * @param {Run} run
 * @param {string} title
 */
async function showCases(origin, { run_id, dataset_version: pinned }, title) {
  /** @type {Record<string, string>} */
  const labels = {
    case_id: t("Case", "用例"),
    question: t("Question", "问题"),
    expected: t("Expected", "预期答案"),
  };
  const body = h("div.scroll.card.case-rows");
  const footer = h("div.row.end");
  /** @param {number} offset */
  async function turn(offset) {
    /** @type {Page} */
    const page = await call("cases", { run_id, offset });
    const columns = page.columns.map((key, at) => {
      const grow = key === "question" || key === "expected";
      const cell = (/** @type {Row} */ row) => row[at];
      return {
        key,
        label: Object.hasOwn(labels, key) ? labels[key] : key,
        grow,
        width: grow ? 220 : 140,
        cell,
      };
    });
    fill(body, table({ label: title, columns, rows: page.rows, id: (row) => row[0] ?? "" }));
    fill(footer, pager(page, turn));
    body.scrollTop = 0;
    return page;
  }
  const { newest } = await turn(0);
  const changed = t(
    `This is version ${pinned}, which the run used. The dataset is now at version ${newest}.`,
    `这是该运行使用的第 ${pinned} 版，数据集目前为第 ${newest} 版。`,
  );
  const unsaved = t(
    "No stored dataset: these are the cases that the run answered.",
    "没有已保存的数据集，以下是该运行回答过的用例。",
  );
  const note = newest === null ? h("p.muted", unsaved) : newest !== pinned && notice(changed, "accent");
  dialog(origin, t(`Dataset: ${title}`, `数据集：${title}`), [note, body, footer], { wide: true }).focus();
}
