// One stop: what happens there, its formula and source, and its arrays.

import { button, codeLines, el, fill, formula, roughly, t } from "./dom.js";
import { pictureKey } from "./key.js";
import { arrayCard, idsCard, reachCard } from "./pictures.js";
import { lineage } from "./tree.js";

const ROLES = ["input", "inside", "weight", "output"];

export function drawStop(element, walk, place, go, book) {
  const { stop, back, head } = place;
  const lesson = walk.lessons[stop.lesson];
  const direction = back ? "backward" : "forward";
  const hadFocus = element.contains(document.activeElement);
  const crumbs = lineage(stop.parent).map((each) =>
    button(".link", each.title, () => go({ stop: each, back })),
  );

  const turn = (picture) => ROLES.indexOf(picture.role) * (back ? -1 : 1);
  const leading = ["weights", back ? "logits" : "probabilities"]; // they say the most
  const rank = (picture) => (leading.includes(picture.name) ? -9 : turn(picture));
  const heads = Math.max(1, ...stop.pictures.map((picture) => picture.size[0]));
  const showHead = (number) => go({ ...place, head: number });
  const cards = stop.pictures
    .toSorted((a, b) => rank(a) - rank(b))
    .map((picture) => {
      const atOnce = head || (picture.columns ? 0 : 1); // only small pictures suit a row of heads
      return arrayCard(walk, picture, lesson.symbols[picture.name], atOnce, showHead);
    });
  const ids = stop.ids.map((each) => idsCard(walk, each));
  const isWhole = stop === walk.root;
  // What comes in, then what is done to it, then the rest.
  const [first, ...rest] = [
    ...(isWhole ? [reachCard(walk)] : []),
    ...(back ? [...cards, ...ids] : [...ids, ...cards]),
  ];

  fill(
    element,
    crumbs.length && el("nav.crumbs", { "aria-label": t("Around this stop") }, crumbs),
    el(
      "h2",
      { tabindex: -1 },
      stop.title,
      el(`span.direction.${direction}`, back ? t("↑ backward") : t("↓ forward")),
      el("code.path", isWhole || stop.name === "loss" ? lesson.class : stop.name),
    ),
    el(
      "p.says",
      t(lesson.says[direction]),
      stop.name === "loss" && t(" The loss here is {0}.", roughly(walk.loss, 4)),
    ),
    remarkOn(walk, stop),
    heads > 1 && headPicker(heads, head, showHead),
    first,
    pictureKey(),
    el("div.how.array", formulas(lesson, direction, book), source(lesson.source[direction])),
    rest,
  );
  if (hadFocus) {
    const again = element.querySelector("[aria-pressed=true]") ?? element.querySelector("h2");
    again.focus({ preventScroll: true });
  }
}

/** A stop of the first walk: plain words, and the one picture that they are about. */
export function drawGuided(element, walk, { stop, head }, { title, says, picture }, count) {
  const shown = stop.pictures.find(({ name }) => name === picture); // a wrong layer may lack it
  fill(
    element,
    el("section.guide", el("small", count), el("h2", title), el("p", says)),
    shown && arrayCard(walk, shown, walk.lessons[stop.lesson].symbols[picture], head),
    pictureKey(),
  );
}

function remarkOn(walk, stop) {
  if (!stop.answered) return el("p.notice", t("This layer's backward was never called."));
  if (walk.mistake?.raised) {
    return el(
      "p.notice",
      t("The planted mistake stopped the pass with an error, so this is the model without it."),
    );
  }
  if (!walk.mistake?.planted.includes(stop.name)) return null;
  return el(
    "p.notice",
    t("The mistake is planted here. The formula is right, and the code is not."),
  );
}

function formulas(lesson, direction, book) {
  if (!lesson.formulas) {
    return el(
      "div.formulas",
      el("p.absent", t("{0} is your own layer: see its source.", lesson.class)),
    );
  }
  const section = t(`Chapter ${parseInt(lesson.chapter)}: ${lesson.heading}`);
  const anchor = lesson.heading.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const href = `${book}tutorials/${lesson.chapter}.html#${anchor}`;
  const lines = (each) =>
    el(
      `div.${each}${each === direction ? ".now" : ""}`,
      el("small", each === "forward" ? t("forward") : t("backward")),
      lesson.formulas[each].map((line) => formula(t(line))),
    );
  const derived = el("p.derived", t("Derived in "), book ? el("a", { href }, section) : section);
  return el("div.formulas", lines("forward"), lines("backward"), derived);
}

function source(found) {
  if (!found) return el("p.absent", t("Its source could not be read."));
  const code = codeLines(found.text, found.line);
  return el("figure.source", el("figcaption", el("code", found.file)), code);
}

function headPicker(heads, chosen, showHead) {
  const choice = (number) =>
    button("", number ? `${number}` : t("All"), () => showHead(number), {
      "aria-pressed": `${number === Math.min(chosen, heads)}`,
      "aria-label": number ? t("Head {0}", number) : t("All heads"),
    });
  const choices = el("span.segments", [...Array(heads + 1).keys()].map(choice));
  return el("div.head-picker", { role: "group", "aria-label": t("Head") }, t("Head"), choices);
}
