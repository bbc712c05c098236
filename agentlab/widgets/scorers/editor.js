import { messageOf, notice, tabs } from "../base/controls.js";
import { fill, h, onPause } from "../base/dom.js";
import { checkbox, field, form, labelled, select } from "../base/fields.js";
import { count } from "../base/format.js";
import { call, latestCall } from "../base/kernel.js";
import { t } from "../base/language.js";
import { dialog } from "../base/overlay.js";
import { asPercent } from "./card.js";
import { scalePart } from "./scale.js";
import { kindGroups, kindName, kindQuestion } from "./types.js";

/** @typedef {import("./card.js").Card} Card */
/** @typedef {{cards: Card[], models: string[], kinds: Record<string, string>, nameLimit: number}} Offer */

/**
 * @typedef {object} Part One tab of the form.
 * @property {import("../base/dom.js").Child} content
 * @property {() => import("../base/fields.js").Field[]} fields Those in use now.
 * @property {() => Record<string, unknown>} read
 */

/** What a scorer loses when its kind changes, and so must be sent again. */
const OPTIONS = ["words", "labels", "range", "pass_mark"];

/**
 * Open the form that creates a scorer or, given one, edits it.
 * @param {Element} origin
 * @param {Offer} offer
 * @param {Card} [card]
 */
export function openEditor(origin, offer, card) {
  /** @type {[string, string, Part][]} */
  const parts = [
    ["general", t("General", "基本信息"), generalPart(offer, card)],
    ["judge", t("Judge", "评判方式"), card?.kind === "code" ? codePart() : judgePart(offer, card)],
    ["automatic", t("Automatic scoring", "自动评分"), automaticPart(card)],
  ];
  const pages = tabs(
    parts.map(([key, label, part]) => ({ key, label, content: () => h("div.stack", part.content) })),
  );
  const read = () => Object.assign({}, ...parts.map(([, , part]) => part.read()));
  const before = read();

  async function save() {
    for (const [key, , part] of parts) {
      const [wrong] = part.fields().filter((each) => !each.validate());
      if (!wrong) continue;
      pages.select(key);
      return wrong.input.focus();
    }
    const values = read();
    const changed = Object.entries(values).filter(
      ([key, value]) =>
        JSON.stringify(value) !== JSON.stringify(before[key]) ||
        (OPTIONS.includes(key) && values.kind !== before.kind),
    );
    await (card ? call("edit", { ...Object.fromEntries(changed), name: card.name }) : call("create", values));
    element.close();
  }

  const label = card ? t("Save", "保存") : t("Create", "创建");
  const content = form([pages.bar, pages.panel], { save, cancel: () => element.close(), label });
  content.classList.add("scorer-form");
  const element = dialog(
    origin,
    card ? t(`Edit ${card.name}`, `编辑 ${card.name}`) : t("New scorer", "新建评分器"),
    content,
  );
  if (card) content.querySelector("textarea")?.focus();
}

/** @param {string} text */
const hint = (text) => h("p.muted.small", text);

/**
 * @param {Offer} offer
 * @param {Card} [card]
 * @returns {Part}
 */
function generalPart({ cards, nameLimit }, card) {
  /** @param {string} text */
  const check = (text) =>
    (text.includes(".") && t("A name cannot have a “.”", "名称不能包含“.”")) ||
    (!card &&
      cards.some((each) => each.name.toLowerCase() === text.trim().toLowerCase()) &&
      t("Another scorer has this name", "已有同名评分器"));
  const name = field(t("Name", "名称"), {
    value: card?.name,
    limit: card ? undefined : nameLimit,
    required: true,
    check,
  });
  name.input.disabled = Boolean(card);
  const placeholder = t("Optional; by default, what the judge asks", "可选，默认为评判的问题");
  const description = field(t("Description", "描述"), { value: card?.description, rows: 4, placeholder });
  const note = t(
    "Its scores are kept under this name, so it cannot be changed later.",
    "评分以此名称保存，创建后不可更改。",
  );
  return {
    content: [h("div.field", name.element, hint(note)), description.element],
    fields: () => [name],
    read: () => ({ name: name.input.value.trim(), description: description.input.value.trim() }),
  };
}

/** @returns {Part} */
function codePart() {
  const text = t(
    "This scorer is a Python function and uses no model. Replace it with lab.save_scorer().",
    "此评分器是 Python 函数，不使用模型。可用 lab.save_scorer() 替换。",
  );
  return { content: h("p.muted", text), fields: () => [], read: () => ({}) };
}

/**
 * @param {Offer} offer
 * @param {Card} [card]
 * @returns {Part}
 */
function judgePart({ models, kinds }, card) {
  const [modelLabel, kindLabel] = [t("Model", "模型"), t("Kind of judge", "评判类型")];
  /** @type {[string, string][]} */
  const names = models.map((name) => [name, name]);
  const added = card ? models.find((name) => name === card.model) : models[0];
  const model = select(modelLabel, [...names, ["", t("Another name…", "其他名称…")]], added ?? "", draw);
  const other = field(t("Model name", "模型名称"), {
    value: added ? "" : (card?.model ?? ""),
    required: true,
  });
  const supply = t(
    "The watching process must supply it, with lab.add_model() or agentlab watch --model.",
    "监听进程须通过 lab.add_model() 或 agentlab watch --model 提供此模型。",
  );
  const elsewhere = h("div.field", other.element, hint(supply));

  const kind = select(kindLabel, [], "", draw);
  for (const [label, group] of kindGroups(kinds))
    kind.append(
      h(
        "optgroup",
        { label },
        group.map((value) => h("option", { value }, kindName(value))),
      ),
    );
  kind.value = card?.kind ?? "relevance";

  /**
   * @param {string} key
   * @param {string} label
   * @param {string} placeholder
   */
  const box = (key, label, placeholder) =>
    field(label, {
      value: card?.kind === key ? (card.words ?? "") : "",
      rows: 4,
      required: true,
      placeholder,
    });
  const boxes = new Map([
    [
      "judge",
      box(
        "judge",
        t("Prompt", "提示词"),
        t("Ask so that yes means good: Is the answer polite?", "提问时让“是”代表好，例如：回答是否礼貌？"),
      ),
    ],
    [
      "guidelines",
      box(
        "guidelines",
        t("Guidelines, one on each line", "准则（每行一条）"),
        t("Give every price with its currency.", "报价时须注明币种。"),
      ),
    ],
  ]);
  const fixed = () => kind.value === card?.kind && card.words === null;
  const words = () => (fixed() ? undefined : boxes.get(kind.value));
  const scale = scalePart(() => kind.value, card);
  const details = h("div.stack");

  function draw() {
    elsewhere.hidden = model.value !== "";
    const structured = t(
      "Its guidelines have names or scopes. Change them with lab.edit_scorer().",
      "这些准则带有名称或适用范围，请用 lab.edit_scorer() 修改。",
    );
    const forgets = t("As another kind, it loses what it was taught.", "更换类型后，已学习的内容将丢失。");
    fill(
      details,
      hint(kindQuestion(kind.value, kinds)),
      words()?.element,
      scale.draw(),
      fixed() && notice(structured, "accent"),
      Boolean(card?.taught) && kind.value !== card?.kind && notice(forgets, "warn"),
    );
  }
  draw();
  return {
    content: [
      models.length > 0 && labelled(modelLabel, model),
      elsewhere,
      h("div.field", labelled(kindLabel, kind), details),
    ],
    fields: () =>
      [model.value ? undefined : other, words(), ...scale.fields()].filter((each) => each !== undefined),
    read: () => ({
      model: model.value || other.input.value.trim(),
      kind: kind.value,
      words: words()?.input.value,
      ...scale.read(),
    }),
  };
}

/**
 * @param {Card} [card]
 * @returns {Part}
 */
function automaticPart(card) {
  let enabled = card?.enabled ?? true;
  const toggle = checkbox(
    t("Score future traces automatically", "自动为后续追踪评分"),
    enabled,
    (on) => {
      enabled = on;
    },
    { look: "switch" },
  );

  /** @param {string} text */
  const percent = (text) => {
    const digits = text.normalize("NFKC").trim().replace(/\s*%$/, "");
    return /^(\d+\.?\d*|\.\d+)$/.test(digits) && +digits <= 100 ? +digits : undefined;
  };
  const value = String(asPercent(card?.sample_rate ?? 1));
  const rate = field(t("Sampling rate (%)", "采样率 (%)"), {
    value,
    required: true,
    check: (text) =>
      percent(text) === undefined && t("Enter a number from 0 to 100", "请输入 0 到 100 之间的数字"),
    oninput: (text) => {
      slider.value = String(percent(text) ?? slider.value);
    },
  });
  const slider = h("input", {
    type: "range",
    min: "0",
    max: "100",
    value,
    ariaLabel: t("Share of traces", "追踪比例"),
  });
  slider.oninput = () => {
    rate.input.value = slider.value;
    rate.validate();
  };
  const rateRow = h("div.row.scorer-rate", slider);
  rate.input.replaceWith(rateRow);
  rateRow.append(rate.input);

  const filter = field(t("Filter", "筛选条件"), {
    value: card?.where ?? "",
    placeholder: t("All traces; or such as tags.env = 'prod'", "默认全部追踪，例如 tags.env = 'prod'"),
  });
  filter.input.classList.add("mono");
  filter.input.spellcheck = false;
  const matches = h("p.small", { ariaLive: "polite" });
  const ask = latestCall();
  /** @param {string} where */
  async function tryFilter(where) {
    try {
      const found = await ask("matches", { where });
      const [some, all] = [count(found.matching), count(found.total)];
      matches.className = "muted small";
      matches.hidden = !found.total;
      matches.textContent = t(
        `Matches ${some} of the ${all} traces so far, evaluation runs aside.`,
        `现有 ${all} 条追踪中有 ${some} 条符合（不含评估运行）。`,
      );
    } catch (error) {
      matches.className = "problem";
      matches.hidden = false;
      matches.textContent = messageOf(error);
    }
  }
  onPause(filter.input, tryFilter);
  tryFilter(filter.input.value);
  const note = t(
    "Only traces from now on are scored, and only while a watcher runs.",
    "只为此后的追踪评分，且需要有监听进程在运行。",
  );
  return {
    content: [h("div.field", toggle, hint(note)), rate.element, h("div.field", filter.element, matches)],
    fields: () => [rate],
    read: () => ({
      enabled,
      sample_rate: Number(((percent(rate.input.value) ?? 0) / 100).toPrecision(12)),
      where: filter.input.value.trim(),
    }),
  };
}
