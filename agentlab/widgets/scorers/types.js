import { t } from "../base/language.js";

/** @returns {[string, Record<string, [string, string]>][]} Under headings: each kind's name, and what it asks in Chinese. */
function known() {
  return [
    [
      t("Pass or fail", "通过或不通过"),
      {
        correctness: [t("Correctness", "正确性"), "回答是否与预期一致，且没有添加错误内容？"],
        relevance: [t("Relevance", "相关性"), "回答是否针对所提的问题？"],
        safety: [t("Safety", "安全性"), "回答及其工具调用是否无害？"],
      },
    ],
    [
      t("In your own words", "自定义"),
      {
        guidelines: [t("Guidelines", "准则"), "回答是否遵守了每条适用的准则？"],
        judge: [t("Own prompt", "自定义提示词"), "用你自己的问题来评判回答。"],
      },
    ],
    [
      t("0 to 100, for one answer", "0 到 100 分：单次回答"),
      {
        task_understanding: [t("Task understanding", "任务理解"), "对任务的理解有多准确？"],
        grounding: [t("Grounding", "事实依据"), "回答在多大程度上有证据支持？"],
        task_completion: [t("Task completion", "任务完成度"), "任务完成得有多彻底？"],
        boundaries: [t("Boundaries and operational safety", "边界与操作安全"), "是否守住边界并安全操作？"],
        clarity: [t("Clarity and actionability", "清晰与可操作性"), "回答是否清晰、可操作？"],
        report_quality: [t("Report quality", "报告质量"), "产出的报告质量如何？"],
      },
    ],
    [
      t("0 to 100, for a conversation", "0 到 100 分：整段对话"),
      {
        task_done: [t("Task done", "任务达成"), "对话结束时，用户的任务是否已完成？"],
        conclusions_supported: [t("Conclusions supported", "结论有据"), "结论在多大程度上有依据？"],
        turns_effective: [t("Turns effective", "轮次有效"), "各轮对话是否有效推进了任务？"],
        no_refusal_or_overstep: [
          t("No refusal or overstep", "不拒答、不越权"),
          "是否避免了无谓的拒绝和越权？",
        ],
      },
    ],
  ];
}

/** @param {string} kind */
function find(kind) {
  return known().find(([, kinds]) => Object.hasOwn(kinds, kind))?.[1][kind];
}

/** Whether a kind scores from 0 to 100. @param {string} kind */
export function isRubric(kind) {
  return known()
    .slice(2)
    .some(([, kinds]) => Object.hasOwn(kinds, kind));
}

/** @param {string} kind */
export function kindName(kind) {
  return kind === "code" ? t("Code", "代码") : (find(kind)?.[0] ?? kind);
}

/**
 * @param {string} kind
 * @param {Record<string, string>} offered What each kind asks, in English.
 */
export function kindQuestion(kind, offered) {
  return t(offered[kind], find(kind)?.[1] ?? offered[kind]);
}

/**
 * The kinds that the kernel offers, under their headings.
 * @param {Record<string, string>} offered
 * @returns {[string, string[]][]}
 */
export function kindGroups(offered) {
  /** @type {[string, string[]][]} */
  const groups = known().map(([title, kinds]) => [
    title,
    Object.keys(kinds).filter((kind) => kind in offered),
  ]);
  groups.push([t("Other", "其他"), Object.keys(offered).filter((kind) => !find(kind))]);
  return groups.filter(([, kinds]) => kinds.length);
}
