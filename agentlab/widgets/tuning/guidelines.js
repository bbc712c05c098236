import { badge, button, disclosure, empty, notice, progress, section, spinner } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { allValid, field, form, labelled, select } from "../base/fields.js";
import { counted } from "../base/format.js";
import { call, latestCall, on } from "../base/kernel.js";
import { t } from "../base/language.js";
import { confirmed, dialog } from "../base/overlay.js";
import { openTrace } from "../explorer/open.js";
import { instructionsView } from "./instructions.js";

/** @typedef {"memorises" | "contradicts" | "locked" | "withdrawn" | "personal"} Flag */

/**
 * @typedef {object} Rule
 * @property {string} guideline_id
 * @property {string} text
 * @property {string | null} scope
 * @property {string | null} tool
 * @property {"proposed" | "accepted" | "rejected"} state
 * @property {Flag[]} flags
 * @property {string[]} contradicts
 * @property {string[]} trace_ids
 * @property {string[]} questions
 * @property {boolean} applied
 */

/** Step 4: the guidelines, with the instructions beside them. */
export function guidelinesView(/** @type {AbortSignal} */ signal) {
  /** @type {{rules: Rule[], tools: string[]}} */
  let held = { rules: [], tools: [] };
  const read = latestCall();
  const status = h("div.row.muted", { role: "status", hidden: true });
  const list = h("div.stack", { tabIndex: -1 });
  const instructions = instructionsView(load);
  const header = h(
    "div.row.wrap",
    h("h3.grow", t("Guidelines", "准则")),
    button(t("Add your own", "自己添加"), () => write(), { icon: "plus" }),
    button(t("Draft guidelines", "生成准则"), propose, { icon: "bolt", look: "primary" }),
  );
  const view = h(
    "div.panes.rules",
    { tabIndex: -1 },
    h("div.stack.padded.reports", header, status, list),
    instructions.element,
  );
  const drafting = t("Drafting…", "生成中…");
  on(
    "drafting",
    ({ done, total }) => fill(status, spinner(), drafting, progress(done, total, drafting)),
    signal,
  );

  async function load() {
    held = await read("guidelines");
    /** @param {Rule["state"]} state @param {string} title */
    const group = (state, title) => {
      const rules = held.rules.filter((rule) => rule.state === state);
      return rules.length > 0 && section(title, rules.map(item));
    };
    const hint = t("Draft them from your reviews, or add your own.", "可以根据评审生成，也可以自己添加。");
    fill(
      list,
      group("proposed", t("Proposed", "待确认")),
      group("accepted", t("Accepted", "已接受")),
      group("rejected", t("Rejected", "已拒绝")),
      !held.rules.length && empty("flag", t("No guidelines yet", "还没有准则"), hint),
    );
  }

  async function propose() {
    const before = JSON.stringify(held);
    status.hidden = false;
    fill(status, spinner(), drafting);
    try {
      await call("propose", {}, { slow: true });
    } finally {
      status.hidden = true;
      await load();
    }
    status.hidden = before !== JSON.stringify(held);
    fill(status, t("Nothing new to draft. Review more answers first.", "没有新的准则，请先评审更多回答。"));
  }

  /** @param {Rule} [rule] */
  function write(rule) {
    const text = field(t("Guideline", "准则"), { value: rule?.text, rows: 3, required: true });
    const scope = field(t("Applies when", "适用范围"), {
      value: rule?.scope ?? "",
      placeholder: t("Always", "始终"),
    });
    const names = held.tools.map((name) => /** @type {[string, string]} */ ([name, name]));
    const about = t("Also add it to the description of a tool", "同时写入工具描述");
    const tool = select(about, [["", t("None", "无")], ...names], rule?.tool ?? "");
    async function save() {
      if (!allValid([text])) return;
      const values = { text: text.input.value, scope: scope.input.value, tool: tool.value };
      await call("write_guideline", { guideline_id: rule?.guideline_id ?? null, ...values });
      box.close();
      await load();
    }
    const content = form([text.element, scope.element, names.length > 0 && labelled(about, tool)], {
      save,
      cancel: () => box.close(),
    });
    const box = dialog(
      view,
      rule ? t("Edit the guideline", "编辑准则") : t("Add a guideline", "添加准则"),
      content,
    );
    text.input.focus();
  }

  /** @param {Rule} rule */
  function item(rule) {
    /** @param {string} decision */
    const decide = async (decision) => {
      await call("decide", { guideline_id: rule.guideline_id, decision });
      await load();
    };
    const label = t("Delete", "删除");
    const remove = async () =>
      (await confirmed(view, t("Delete this guideline?", "删除这条准则？"), rule.text, label)) &&
      decide("delete");
    const key = (/** @type {string} */ name) => `${name}-${rule.guideline_id}`;
    const actions = [
      rule.state !== "rejected" &&
        button(t("Edit", "编辑"), () => write(rule), { icon: "edit", iconOnly: true, key: key("edit") }),
      rule.state === "accepted" &&
        button(label, remove, { icon: "trash", iconOnly: true, key: key("delete") }),
      rule.state === "proposed" &&
        button(t("Reject", "拒绝"), () => decide("reject"), { key: key("reject") }),
      rule.state !== "accepted" &&
        button(t("Accept", "接受"), () => decide("accept"), { icon: "check", key: key("accept") }),
    ];
    const scope = rule.scope
      ? t(`Applies when: ${rule.scope}`, `适用范围：${rule.scope}`)
      : t("Applies always", "始终适用");
    const marks = [
      rule.tool && badge(rule.tool, "plain", "tool"),
      rule.state === "accepted" &&
        (rule.applied ? badge(t("In force", "已生效"), "good") : badge(t("Not applied yet", "尚未生效"))),
    ];
    const links = () =>
      rule.trace_ids.map((id, at) =>
        h(
          "div",
          button(rule.questions[at], () => openTrace(view, id), { look: "link", icon: "trace" }),
        ),
      );
    const sources = counted(rule.trace_ids.length, "review", "条评审");
    return h(
      "article.card.rule",
      { class: rule.state, ariaLabel: rule.text },
      h("div.row.lead", h("p.grow.exact", rule.text), actions),
      h("div.row.wrap.muted.small", h("span.exact", scope), marks),
      rule.state !== "rejected" && rule.flags.map((flag) => notice(warning(flag, rule, held.rules), "warn")),
      rule.trace_ids.length > 0 &&
        disclosure(h("span.muted.small", t(`From ${sources}`, `来自 ${sources}`)), links),
    );
  }

  return { element: h("div", view), refresh: () => Promise.all([load(), instructions.refresh()]) };
}

/**
 * @param {Flag} flag
 * @param {Rule} rule
 * @param {Rule[]} rules
 */
function warning(flag, rule, rules) {
  const others = rules
    .filter((other) => rule.contradicts.includes(other.guideline_id))
    .map((other) => `“${other.text}”`)
    .join(" ");
  return {
    memorises: t(
      "It memorises one case, so it may teach nothing about others.",
      "只是记住了单个用例，可能无法推广。",
    ),
    contradicts: t(`It contradicts ${others}`, `与 ${others} 矛盾`),
    locked: t("It contradicts a locked part of the instructions.", "与指令中已锁定的部分矛盾。"),
    withdrawn: t(
      "Its reviews were withdrawn. Updates leave it out unless you edit it.",
      "相关评审已撤销；除非你编辑它，否则更新时不会包含。",
    ),
    personal: t("It holds what looks like personal data.", "似乎包含个人信息。"),
  }[flag];
}
