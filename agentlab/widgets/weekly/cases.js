import { badge, button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { allValid, field, form, labelled, select } from "../base/fields.js";
import { counted, time } from "../base/format.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { dialog } from "../base/overlay.js";

/** @typedef {Record<string, [string, string]>} Labels */
/** @typedef {{causes: Labels, statuses: Labels, agents: string[], writable: boolean}} Choices */
/** @typedef {Record<"trace_id" | "about", string> & Record<"task_id" | "reason" | "agent", string | null>} Case */

/**
 * @typedef {Case & {rejected_at: string, guidelines: string[] | null}
 *   & Record<"cause" | "request" | "response" | "expected" | "author" | "example", string | null>} Rejected
 */

/**
 * @typedef {Case & Record<"status" | "opened_at", string> & Record<"outcome" | "owner" | "follow_up", string | null>
 *   & Record<"failed_checks" | "skipped_checks", number> & {unmet_checks: string[] | null}} Task
 */

/** @param {[string, string | null | undefined][]} pairs */
function lines(pairs) {
  return h(
    "dl.lines",
    pairs.filter(([, text]) => text).map(([name, text]) => [h("dt.muted", name), h("dd", text)]),
  );
}

/**
 * @param {Case} row
 * @param {string} when
 * @param {(traceId: string) => unknown} open
 * @param {import("../base/dom.js").Child} [marks]
 */
function head(row, when, open, marks) {
  return h(
    "div.row.wrap",
    h("strong", row.about || t("No ticket", "无任务单")),
    marks,
    h("span.muted.small.grow", when),
    button(t("Open trace", "查看追踪"), () => open(row.trace_id), {
      icon: "trace",
      look: "quiet",
      key: `open-${row.trace_id}`,
    }),
  );
}

/**
 * Ask for a lesson, and give it to an agent.
 * @param {Element} origin
 * @param {string} title
 * @param {Rejected} row
 * @param {string[]} agents
 * @param {import("../base/fields.js").Field[]} fields
 * @param {(agent: string) => Promise<unknown>} teach
 */
function lesson(origin, title, row, agents, fields, teach) {
  const label = t("Agent", "智能体");
  const agent = select(
    label,
    agents.map((name) => [name, name]),
    row.agent ?? "",
  );
  const effect = t(
    "It takes effect at once, as a new version of the agent.",
    "保存后立即作为智能体的新版本生效。",
  );
  async function save() {
    if (!allValid(fields)) return;
    await teach(agent.value);
    element.close();
  }
  const content = [
    lines([
      [t("Request", "请求"), row.request],
      [t("Rejected because", "驳回理由"), row.reason],
    ]),
    ...fields.map((each) => each.element),
    labelled(label, agent),
    h("p.muted.small", effect),
  ];
  const element = dialog(origin, title, form(content, { save, cancel: () => element.close() }));
  fields[0].input.focus();
}

/**
 * @param {Rejected} row
 * @param {Choices} choices
 * @param {(traceId: string) => unknown} open
 */
export function rejectedCard(row, { causes, agents, writable }, open) {
  const target = row.task_id ?? row.trace_id;
  const named = Object.entries(causes).map(
    ([cause, label]) => /** @type {[string, string]} */ ([cause, t(...label)]),
  );
  const cause = select(
    t("Cause", "原因类别"),
    [["", t("Mark the cause…", "标注原因…")], ...named],
    row.cause ?? "",
    (value) => call("cause", { target, cause: value }),
  );
  cause.options[0].disabled = true;
  cause.disabled = !writable;
  cause.dataset.key = `cause-${target}`;

  /** @param {HTMLElement} origin */
  function guideline(origin) {
    const text = field(t("Guideline", "准则"), { rows: 3, required: true });
    const scope = field(t("When it applies (optional)", "适用场景（可选）"));
    lesson(origin, t("Make a guideline", "生成准则"), row, agents, [text, scope], (agent) =>
      call("guideline", { target, agent, text: text.input.value, scope: scope.input.value }),
    );
  }
  /** @param {HTMLElement} origin */
  function example(origin) {
    const value = row.example ?? row.expected ?? "";
    const answer = field(t("The right answer", "正确回答"), { rows: 4, required: true, value });
    lesson(origin, t("Remember an example", "记住示例"), row, agents, [answer], (agent) =>
      call("remember", { target, agent, answer: answer.input.value }),
    );
  }
  const disabled = !writable || !agents.length;
  const title = agents.length
    ? undefined
    : t("The lab has no agent from lab.agent.", "实验中没有通过 lab.agent 创建的智能体。");

  return h(
    "article.card.stack.case.reports",
    { ariaLabel: target },
    head(row, [row.author, time(row.rejected_at)].filter(Boolean).join(" · "), open),
    lines([
      [t("Rejected because", "驳回理由"), row.reason],
      [t("Request", "请求"), row.request],
      [t("Response", "响应"), row.response],
      [t("Expected", "期望结果"), row.expected],
      [t("Guideline", "准则"), row.guidelines?.join("\n")],
      [t("Remembered", "已记住"), row.example],
    ]),
    h(
      "div.row.wrap",
      cause,
      button(t("Make a guideline", "生成准则"), guideline, {
        icon: "edit",
        disabled,
        title,
        key: `rule-${target}`,
      }),
      button(t("Remember an example", "记住示例"), example, {
        icon: "plus",
        disabled,
        title,
        key: `example-${target}`,
      }),
    ),
  );
}

/**
 * @param {Task} row
 * @param {Choices} choices
 * @param {(traceId: string) => unknown} open
 */
export function taskCard(row, { statuses }, open) {
  const marks = [
    badge(t(...statuses[row.status]), row.status === "rejected" ? "bad" : "plain"),
    row.failed_checks > 0 && badge(counted(row.failed_checks, "failed check", "项校验未通过"), "bad"),
    row.skipped_checks > 0 && badge(counted(row.skipped_checks, "skipped check", "项校验被跳过"), "warn"),
  ];
  return h(
    "article.card.stack.case.reports",
    { ariaLabel: row.task_id },
    head(row, time(row.opened_at), open, marks),
    lines([
      [t("Checks", "校验项"), row.unmet_checks?.join("\n")],
      [t("Stopped because", "停止原因"), row.reason],
      [t("Outcome", "结果"), row.outcome],
      [t("Owner", "负责人"), row.owner],
      [t("Follow-up", "后续事项"), row.follow_up],
    ]),
  );
}
