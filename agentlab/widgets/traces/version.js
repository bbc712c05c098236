import { button, empty, facts, section } from "../base/controls.js";
import { h } from "../base/dom.js";
import { valueView } from "../base/json.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { dialog } from "../base/overlay.js";

/** @typedef {import("../base/json.js").Shown} Shown */

/**
 * @typedef {{name: string, number: number, description: string, model: string | null}
 *   & {prompt: Shown | null, tools: [string, string][], examples: number}} Version
 */

/**
 * Open the agent configuration behind a version tag. The widget answers `version` with `describe_version`.
 * @param {Element} origin
 * @param {Record<string, any>} trace Its `version`, and its `name`, which tells agents with the same tag apart.
 * @param {() => Promise<unknown>} [filter] Narrows the list to this version.
 */
export async function showVersion(origin, { version, name }, filter) {
  /** @type {Version | null} */
  const config = await call("version", { version, name });
  const hint = t(
    "It labels traces; no agent made with lab.agent() has this tag.",
    "它只是追踪的标签；没有用 lab.agent() 创建的智能体使用此标签。",
  );
  const narrow =
    filter &&
    button(
      t("Show only this version's traces", "只看此版本的追踪"),
      () => filter().then(() => element.close()),
      { icon: "filter" },
    );
  const element = dialog(origin, t(`Version ${version}`, `版本 ${version}`), [
    ...(config
      ? configuration(config)
      : [empty("agent", t("No stored configuration", "没有已保存的配置"), hint)]),
    h("div.row.end", narrow),
  ]);
}

/** @param {Version} config */
function configuration({ name, number, description, model, prompt, tools, examples }) {
  const toolLines = tools.map(([tool, text]) => h("div", h("code", tool), " ", h("span.muted", text)));
  return [
    facts([
      [t("Agent", "智能体"), name],
      [t("Number", "编号"), number],
      [t("Model", "模型"), model],
      [t("Examples", "示例数"), examples || null],
    ]),
    description && h("p.muted", description),
    prompt && section(t("Prompt", "提示词"), valueView(prompt)),
    tools.length > 0 && section(t("Tools", "工具"), toolLines),
  ];
}
