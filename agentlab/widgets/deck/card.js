import { badge, button, notice, section, spinner } from "../base/controls.js";
import { h } from "../base/dom.js";
import { allValid, field, form } from "../base/fields.js";
import { call } from "../base/kernel.js";
import { t } from "../base/language.js";
import { markdown } from "../base/markdown.js";

/** @typedef {"good" | "bad" | "skip"} Verdict */
/** @typedef {{reason: string | null, expected: string | null}} Correction */
/** @typedef {"varied" | "uncovered" | "low_confidence" | "skipped" | "undone"} Why */

/**
 * @typedef {object} Card
 * @property {string} caseId
 * @property {string | null} traceId Null until the answer is ready.
 * @property {string} question
 * @property {{role: string, text: string}[]} history
 * @property {string | null} expected
 * @property {string | null} expectedHtml
 * @property {string | null} answerHtml
 * @property {[string, string] | null} error
 * @property {Why[]} why
 * @property {number} limit
 * @property {(Correction & {verdict: Verdict, author: string | null, at: number})[]} reviews
 */

/** @param {Why} why */
export function whyBadge(why) {
  /** @type {Record<Why, [string, import("../base/controls.js").Tone]>} */
  const reasons = {
    varied: [t("Chosen for variety", "为覆盖不同问法而选"), "accent"],
    uncovered: [t("No guideline covers it", "尚无准则覆盖"), "accent"],
    low_confidence: [
      t("Low confidence: far from the expected answer", "置信度低：与预期答案相差较大"),
      "warn",
    ],
    skipped: [t("Skipped earlier", "之前跳过"), "plain"],
    undone: [t("Review undone", "已撤销评审"), "plain"],
  };
  return badge(...reasons[why]);
}

/** @param {Verdict} verdict */
export function verdictBadge(verdict) {
  return verdict === "good"
    ? badge(t("Good", "好"), "good", "thumbUp")
    : badge(t("Bad", "差"), "bad", "thumbDown");
}

/** @param {Card} card */
export function approvable(card) {
  return Boolean(card.traceId && card.answerHtml);
}

/**
 * The question, and the two answers side by side.
 * @param {Card} card
 * @param {{trace: () => unknown, refresh: () => unknown}} actions
 */
export function cardBody(card, { trace, refresh }) {
  const speaker = (/** @type {string} */ role) =>
    role === "user" ? t("User", "用户") : t("Agent", "智能体");
  const earlier = card.history.map((turn) => h("p.exact.muted", `${speaker(turn.role)}: ${turn.text}`));
  const again = async () => {
    await call("answer_again", { case_id: card.caseId }, { slow: true });
    await refresh();
  };
  /** @param {string | null} html @param {string} otherwise */
  const text = (html, otherwise) => h("div.said.scroll", html ? markdown(html) : h("span.faint", otherwise));
  let answer = text(card.answerHtml, t("The answer is empty.", "回答为空。"));
  if (card.error) answer = notice(t(...card.error), "bad", button(t("Try again", "重试"), again));
  if (!card.traceId)
    answer = h("div.said.row.muted", spinner(), t("The agent is answering…", "智能体回答中…"));
  const open = card.traceId && button(t("Trace", "追踪"), trace, { icon: "trace", look: "link" });
  return [
    section(t("Question", "问题"), h("div.scroll.asked", earlier, h("p.exact.question", card.question))),
    h(
      "div.answers",
      section(t("Expected answer", "预期答案"), text(card.expectedHtml, t("None yet.", "暂无。"))),
      section(t("Actual answer", "实际回答"), answer, open),
    ),
  ];
}

/**
 * The box that Bad opens. `draft` follows the typing, so that closing the box loses nothing.
 * @param {Card} card
 * @param {Correction} draft
 * @param {{save: (correction: Correction) => unknown, cancel: () => void}} actions
 */
export function correctionForm(card, draft, { save, cancel }) {
  /** @param {string} label @param {keyof Correction} name @param {string} initial @param {string} placeholder */
  const box = (label, name, initial, placeholder) =>
    field(label, {
      value: draft[name] ?? initial,
      placeholder,
      rows: 3,
      required: true,
      check: (text) => text.length > card.limit && t("Too long", "过长"),
      oninput: (text) => Object.assign(draft, { [name]: text }),
    });
  const hint = t("Say it as a rule, with the exact details", "写成规则，并给出确切的细节");
  const reason = box(t("What is wrong?", "哪里不对？"), "reason", "", hint);
  const expected = box(t("The right answer", "正确答案"), "expected", card.expected ?? "", "");
  const element = form(h("div.answers", reason.element, expected.element), {
    save: () =>
      allValid([reason, expected]) && save({ reason: reason.input.value, expected: expected.input.value }),
    cancel,
    label: t("Send (Ctrl+Enter)", "提交（Ctrl+Enter）"),
  });
  return { element, focus: () => reason.input.focus({ preventScroll: true }) };
}

/** Unsent corrections, by the trace that they are about. */
const drafts = new Map();

/**
 * @param {string | null} traceId
 * @returns {Correction}
 */
export function draftOf(traceId) {
  if (!drafts.has(traceId)) drafts.set(traceId, { reason: null, expected: null });
  return drafts.get(traceId);
}
