// The target, word by word, with the probability that the model gave to each.

import { button, el, fill, percent, roughly, t, tokenName } from "./dom.js";

/** With `choose`, each word is a button, and the one numbered `chosen` is pressed. */
export function drawSentence(element, walk, chosen, choose) {
  const hadFocus = [...element.querySelectorAll("button")].indexOf(document.activeElement);
  const words = walk.words.map(({ text, chance }, index) => {
    const inside = [
      el("span", tokenName(text, false)),
      el("span.meter", { style: `--share:${chance}` }),
      el("small", percent(chance)),
    ];
    if (!choose) return el("span.word", inside);
    return button(".word", inside, () => choose(index), { "aria-pressed": `${index === chosen}` });
  });
  const loss = el("span.word.loss", el("span", roughly(walk.loss, 3)), el("small", t("loss")));
  const notes = walk.notes.map((note) => el("p.notice", t(note)));
  fill(element, el("div.words", words, loss), notes);
  element.querySelectorAll("button")[hadFocus]?.focus();
}
