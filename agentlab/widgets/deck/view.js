import { attempt, button, empty, progress } from "../base/controls.js";
import { fill, h, live, onKeys } from "../base/dom.js";
import { count } from "../base/format.js";
import { call, latestCall } from "../base/kernel.js";
import { t } from "../base/language.js";
import { openTrace } from "../explorer/open.js";
import { approvable, cardBody, correctionForm, draftOf, whyBadge } from "./card.js";

/** @typedef {import("./card.js").Card} Card */
/** @typedef {import("./card.js").Verdict} Verdict */
/** @typedef {{card: Card | null, remaining: number, size: number, pairs: number, undoable: boolean}} Deck */

const POLL = 250;
const FLIGHTS = {
  good: "translateX(70%) rotate(7deg)",
  bad: "translateX(-70%) rotate(-7deg)",
  skip: "translateY(-45%) scale(0.94)",
};

/**
 * The deck. Call `refresh` whenever it comes into view.
 * @param {AbortSignal} signal
 * @param {{first?: Deck, onchange?: () => unknown}} options
 */
export function deckView(signal, { first, onchange }) {
  /** @type {Deck | null} */
  let deck = null;
  let correcting = false;
  let exhausted = false;
  let timer = 0;
  const read = latestCall();

  const header = h("div.toolbar");
  const face = h("div.stack.face");
  const controls = h("div");
  const sheet = h("div.card.sheet.stack", face, controls);
  const said = h("span.grow.clip.muted", { role: "status" });
  const hints = h("div.footer.small.muted", said, keyHints());
  // The focus rests here, not on the card that flies out.
  const view = h("div.deck.reports", { tabIndex: 0, role: "group", ariaLabel: t("Review deck", "评审卡片") });
  view.append(header, h("div.table-top", sheet), hints);

  const trace = () => deck?.card?.traceId && openTrace(view, deck.card.traceId);
  const drawFace = live(face, (/** @type {[Card | null, boolean, number]} */ [card, done, pairs]) => {
    if (card)
      return [h("div.row.wrap", card.why.map(whyBadge)), ...cardBody(card, { trace, refresh: reload })];
    if (!pairs) return empty("file", t("There are no reference pairs yet", "还没有参考问答"));
    if (done) return empty("check", t("Every pair has been reviewed", "所有问答都已评审"));
    const next = button(t("Deal more cards", "再来一组"), deal, { look: "primary" });
    return empty("check", t("This round is done", "本轮已完成"), next);
  });

  const drawHeader = live(header, (/** @type {Omit<Deck, "card">} */ { remaining, size, undoable }) => [
    h("h2", t(`${count(remaining)} left to review`, `还剩 ${count(remaining)} 条待评审`)),
    h("div.grow.row", progress(size - remaining, size, t("Reviewed in this round", "本轮进度"))),
    button(t("Undo", "撤销"), undo, { icon: "undo", look: "quiet", disabled: !undoable }),
  ]);

  const drawControls = live(controls, (/** @type {[Card | null, boolean]} */ [card, open]) => {
    if (!card) return null;
    if (open) {
      const box = correctionForm(card, draftOf(card.traceId), {
        save: (correction) => judge("bad", correction),
        cancel: () => correct(false),
      });
      queueMicrotask(box.focus);
      return box.element;
    }
    const disabled = !card.traceId;
    return h(
      "div.row.verdicts",
      h(
        "span.bad",
        button(t("Bad", "差"), () => correct(true), { icon: "thumbDown", disabled }),
      ),
      h(
        "span.plain",
        button(t("Skip", "跳过"), () => judge("skip"), { icon: "skip", disabled }),
      ),
      h(
        "span.good",
        button(t("Good", "好"), () => judge("good"), { icon: "thumbUp", disabled: !approvable(card) }),
      ),
    );
  });

  /** @param {Deck} next */
  function show(next) {
    const { card, ...counts } = next;
    deck = next;
    drawHeader(counts);
    drawFace([card, exhausted, next.pairs]);
    drawControls([card, correcting]);
    sheet.classList.toggle("stacked", next.remaining > 1);
    clearTimeout(timer);
    if (card && !card.traceId) timer = setTimeout(() => signal.aborted || attempt(view, refresh), POLL);
  }

  async function refresh() {
    // The card never changes under a reason that is being typed.
    const busy = () => correcting || view.ariaBusy;
    if (busy()) return;
    const next = await read("deck", { pinned: deck?.card?.traceId ?? null });
    exhausted &&= !next.remaining;
    if (!busy()) show(next);
  }

  async function reload() {
    show(await read("deck"));
  }

  /** @param {boolean} open */
  function correct(open) {
    if (view.ariaBusy || !deck?.card?.traceId) return;
    correcting = open;
    show(deck);
    if (!open) view.focus({ preventScroll: true });
  }

  /**
   * Change the deck in the kernel, then show the new top card. Nothing takes input until it has landed.
   * @param {() => Promise<string | void>} change Gives the transform with which the old card leaves.
   */
  async function turn(change) {
    if (view.ariaBusy) return;
    view.ariaBusy = "true";
    /** @type {Animation | undefined} */
    let flight;
    try {
      const transform = await change();
      view.focus({ preventScroll: true });
      const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
      const away = { opacity: 0, transform: (!calm && transform) || "none" };
      flight = sheet.animate([{}, away], { duration: 200, easing: "ease-in", fill: "forwards" });
      const [next] = await Promise.all([call("deck"), flight.finished]);
      correcting = false;
      show(next);
      flight.cancel();
      onchange?.();
      await sheet.animate([{ opacity: 0, transform: calm ? "none" : "scale(0.97)" }, {}], 120).finished;
    } finally {
      flight?.cancel();
      view.ariaBusy = null;
    }
  }

  /**
   * @param {Verdict} verdict
   * @param {import("./card.js").Correction} [correction]
   */
  function judge(verdict, correction) {
    const card = deck?.card;
    if (!card?.traceId || (verdict === "good" && !approvable(card))) return;
    return turn(async () => {
      await call("review", { trace_id: card.traceId, verdict, ...correction });
      fill(said);
      return FLIGHTS[verdict];
    });
  }

  function undo() {
    if (!deck?.undoable) return;
    return turn(async () => {
      const { trace_id, question, reason, expected } = await call("undo");
      if (reason) Object.assign(draftOf(trace_id), { reason, expected });
      fill(said, t(`Undid your review of: ${question}`, `已撤销评审：${question}`));
    });
  }

  function deal() {
    return turn(async () => {
      exhausted = !(await call("deal"));
    });
  }

  const actions = {
    g: () => judge("good"),
    b: () => correct(true),
    s: () => judge("skip"),
    u: undo,
    t: trace,
  };
  const bindings = Object.entries(actions).map(([key, action]) => {
    // A key that is held down must not judge cards that nobody has read.
    const press = (/** @type {KeyboardEvent} */ event) => correcting || event.repeat || attempt(view, action);
    return [key, press];
  });
  onKeys(view, Object.fromEntries(bindings));
  if (first) show(first);
  return { element: h("div", view), refresh };
}

function keyHints() {
  const keys = {
    G: t("good", "好"),
    B: t("bad", "差"),
    S: t("skip", "跳过"),
    U: t("undo", "撤销"),
    T: t("trace", "追踪"),
  };
  return Object.entries(keys).map(([key, label]) => h("span", h("kbd", key), ` ${label}`));
}
