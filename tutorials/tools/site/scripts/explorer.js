// The live explorer. The address says what is asked for, and the page follows it.

import { address, button, byId, el, fill, t } from "explorer/dom.js";
import { hideTip } from "explorer/heatmap.js";
import { drawSentence } from "explorer/sentence.js";
import { asWalk } from "explorer/tree.js";
import { Walker } from "explorer/walk.js";
import { MistakeView } from "./mistake.js";
import { fetched, Python, say } from "./python.js";
import { TrainView } from "./train.js";
import { WordView } from "./word.js";

const VIEWS = ["walk", "word", "mistake", "train"];
const [example, numbers] = await Promise.all(["example.json", "example.bin"].map(fetched));
const recorded = asWalk(example.told, numbers);
const RECORDED = { source: recorded.source, target: "", word: null, mistake: "", place: "" };

const python = new Python("exploring.warm_up", () => isBehind && follow());
const walker = new Walker(byId("walk"), "./");
const views = {
  word: new WordView(python, ask),
  mistake: new MistakeView(python, ask, example.mistakes),
  train: new TrainView(python),
};
let shown = { question: RECORDED, walk: recorded };
let [isWorking, isBehind] = [false, false];

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const currentView = () => VIEWS.find((view) => view === address.read().view) ?? "walk";

function question() {
  const { source = recorded.source, target = "", word, mistake = "", place = "" } = address.read();
  return { source, target, word: /^\d{1,3}$/.test(word) ? +word : null, mistake, place };
}

function ask(changes) {
  address.write(changes, "pushState"); // so that Back undoes it
  return follow();
}

/** Shows what the address asks for. Of several quick changes, only the last is worked out. */
async function follow() {
  draw();
  if (isWorking) return;
  isWorking = true;
  for (let asked; !same((asked = question()), shown.question);) {
    document.querySelector("main").ariaBusy = true;
    say(
      python.state === "loading" ? t("This will be worked out as soon as Python has loaded.") : "",
    );
    try {
      const answer = same(asked, RECORDED) ? null : await python.call("exploring.walk", asked);
      shown = { question: asked, walk: answer ? asWalk(answer.told, answer.numbers) : recorded };
      say();
    } catch (error) {
      if (!same(asked, question())) continue;
      say(t("{0} What is shown is still “{1}”", error.message, shown.walk.source));
      isBehind = python.state === "failed"; // then the address is kept, for another try
      if (!isBehind) address.write(shown.question);
      break;
    }
  }
  document.querySelector("main").ariaBusy = isWorking = false;
  draw();
}

function draw() {
  const { question: asked, walk } = shown;
  const view = currentView();
  hideTip();
  document.querySelector("main").dataset.showing = view;
  for (const name of VIEWS) byId(name).hidden = name !== view;
  for (const each of byId("views").children) each.ariaPressed = each.dataset.view === view;
  const choose = (word) => ask({ word: word === asked.word && view !== "word" ? "" : word });
  drawSentence(byId("sentence"), walk, asked.word, choose);

  const undo = (label, changes) =>
    button("", `${label} ✕`, () => ask(changes), { "aria-label": t("{0}. Undo this.", label) });
  const word = walk.words[asked.word]?.text.trim();
  const { layer } = example.mistakes.find(({ name }) => name === asked.mistake) ?? {};
  const conditions = [
    word && undo(t("The loss is on “{0}” alone", word), { word: "" }),
    asked.mistake && undo(t("A mistake is planted in {0}", layer), { mistake: "", place: "" }),
  ].filter((each) => each);
  const usual = t(
    "The probability of each word, given those before it. Press one to follow its gradient alone.",
  );
  fill(byId("conditions"), conditions.length ? conditions : el("span.absent", usual));

  if (view === "walk") walker.show(walk);
  else views[view].show(walk, asked);
}

function fillForm() {
  byId("source").value = question().source;
  byId("target").value = question().target;
}

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  const source = byId("source").value.trim();
  if (!source) return say(t("Type an English sentence first."));
  const isLeftOver =
    source !== shown.question.source && byId("target").value === shown.question.target;
  if (isLeftOver) byId("target").value = ""; // it was the translation of another sentence
  say();
  ask({ source, target: byId("target").value.trim(), word: currentView() === "word" ? 0 : "" });
};
for (const each of byId("views").children) {
  each.onclick = () => {
    const { view } = each.dataset;
    const needsWord = view === "word" && question().word === null;
    ask({
      view: view === "walk" ? "" : view,
      ...(needsWord && { word: Math.min(1, shown.walk.words.length - 1) }),
    });
  };
}
addEventListener("hashchange", () => {
  fillForm();
  follow();
});
fillForm();
follow();
