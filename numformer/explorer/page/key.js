// How to read the pictures.

import { el, formula, t } from "./dom.js";
import { swatch } from "./heatmap.js";

export function pictureKey() {
  const line = [
    t("Each square is a number:"),
    el("span", swatch(1), t("positive")),
    el("span", swatch(-1), t("negative")),
    el("span", swatch(0), t("zero")),
    el("span.link", t("More on the pictures")),
  ];
  const more = [
    t(
      "A stronger colour is a larger number. Each picture has its own scale, which is beside its name. Press a square to read it.",
    ),
    t(
      "A row is usually one token: a word, or a piece of one. A dot, as in ·en, marks a piece that continues a word.",
    ),
    t("In the row “Ein → Hund”, the model reads “Ein” and should say “Hund” next."),
    [
      formula("x"),
      t(" is a value, and "),
      formula("~x"),
      t(" is its gradient: how fast the loss would rise if that number rose."),
    ],
    t("In the diagram, a tinted box has been passed, and a box with + has parts inside."),
  ];
  return el(
    "details.key",
    el("summary", line),
    el(
      "ul",
      more.map((each) => el("li", each)),
    ),
  );
}
