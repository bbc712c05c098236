import { badge, disclosure } from "../base/controls.js";
import { h } from "../base/dom.js";
import { time } from "../base/format.js";
import { icon } from "../base/icons.js";
import { t } from "../base/language.js";

/** @typedef {"boolean" | "string" | "number" | "json"} Kind */

/**
 * @typedef {object} Card
 * @property {string} id
 * @property {"feedback" | "expectation"} type
 * @property {string} name
 * @property {Kind | null} kind Null if a scorer failed or did not apply.
 * @property {string} text The value.
 * @property {string} rationale
 * @property {string | null} error
 * @property {"human" | "judge" | "code"} source
 * @property {string | null} author
 * @property {string | null} spanId
 * @property {boolean} inRun
 * @property {number} created
 * @property {number | null} updated
 * @property {string | null} editor
 */

/** @type {Record<Card["source"], import("../base/icons.js").Icon>} */
export const SOURCE_ICONS = { human: "person", judge: "model", code: "code" };

/**
 * True always means good in feedback and scores, so it is green.
 * @param {boolean} value
 */
export function verdictBadge(value) {
  return value ? badge(t("Yes", "是"), "good", "check") : badge(t("No", "否"), "bad", "close");
}

/** @param {Card} card */
export function valueBadge(card) {
  if (card.error) return badge(t("Error", "出错"), "warn", "alert");
  if (card.kind === null) return badge(t("Not applicable", "不适用"));
  if (card.kind !== "boolean") return badge(card.text.slice(0, 200) || '""');
  const value = card.text === "true";
  return card.type === "feedback" ? verdictBadge(value) : badge(value ? t("Yes", "是") : t("No", "否"));
}

/** @param {Card} card */
function writer(card) {
  const source = { human: t("Person", "人工"), judge: t("Judge", "评判模型"), code: t("Code", "代码") }[
    card.source
  ];
  return card.source === "human"
    ? (card.author ?? source)
    : [source, card.author !== card.name && card.author].filter(Boolean).join(" · ");
}

/**
 * @param {Card} card
 * @param {{spanName?: string, actions: import("../base/dom.js").Child, opened: Set<string>}} options
 */
export function cardView(card, { spanName, actions, opened }) {
  const summary = h(
    "div.grow",
    h("div.row", h("strong.assessment-name.clip", { title: card.name }, card.name), valueBadge(card)),
    h(
      "div.row.byline",
      icon(SOURCE_ICONS[card.source]),
      h("span.clip", writer(card)),
      card.spanId && [icon("trace"), h("span.clip", spanName ?? card.spanId)],
    ),
  );
  /**
   * @param {string} label
   * @param {string | null} text
   */
  const part = (label, text) => text && h("div", h("div.byline", label), h("div.exact", text));
  const editor = card.editor ? ` · ${card.editor}` : "";
  const body = () =>
    h(
      "div.stack",
      card.text.length > 8 && part(t("Value", "值"), card.text),
      part(t("Error", "错误"), card.error),
      part(t("Rationale", "理由"), card.rationale),
      h(
        "div.row.assessment-foot",
        h(
          "div.grow.byline",
          h("div", time(card.created)),
          card.updated && h("div", { title: time(card.updated) }, t("Edited", "已编辑"), editor),
        ),
        actions,
      ),
    );
  return disclosure(summary, body, {
    class: "card assessment",
    key: card.id,
    open: opened.has(card.id),
    ontoggle: (open) => (open ? opened.add(card.id) : opened.delete(card.id)),
  });
}
