import { attempt } from "../base/controls.js";
import { defineWidget } from "../base/widget.js";
import { deckView } from "./view.js";

export default defineWidget((root, /** @type {import("./view.js").Deck} */ first, signal) => {
  const deck = deckView(signal, { first });
  root.append(deck.element);
  // A view that opens later, such as after a reload, starts from an old snapshot.
  attempt(root, deck.refresh);
});
