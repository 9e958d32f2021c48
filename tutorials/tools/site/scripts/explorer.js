// The live explorer. The address says what is asked for, and the page follows it.

import "explorer/cuts.js";
import { address, button, byId, el, fill, reveal, t } from "explorer/dom.js";
import { hideTip } from "explorer/heatmap.js";
import { drawSentence } from "explorer/sentence.js";
import { asWalk } from "explorer/tree.js";
import { Walker } from "explorer/walk.js";
import { fetched, say } from "./message.js";
import { MistakeView } from "./mistake.js";
import { Python } from "./python.js";
import { FIRST_WALK } from "./tour.js";
import { TrainView } from "./train.js";
import { WordView } from "./word.js";

const VIEWS = ["walk", "word", "mistake", "train"];
const A_WORD_TO_CHANGE = -1; // which Python chooses
const [example, numbers] = await Promise.all(["example.json", "example.bin"].map(fetched));
const recorded = asWalk(example.told, numbers);
const RECORDED = { source: recorded.source, target: "", word: null, mistake: "", place: "" };

const python = new Python("exploring.warm_up", { whenReady: () => isBehind && follow() });
const walker = new Walker(byId("walk"), "./", FIRST_WALK);
const views = {
  word: new WordView(python, ask),
  mistake: new MistakeView(python, ask, example.mistakes),
  train: new TrainView(python, ask),
};
let shown = { question: RECORDED, walk: recorded };
let [isWorking, isBehind] = [false, false];

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const theSentence = () => byId("sentence");
const currentView = () => VIEWS.find((view) => view === address.read().view) ?? "walk";

function question() {
  const { source = recorded.source, target = "", word, mistake = "", place = "" } = address.read();
  const unchosen = currentView() === "word" ? A_WORD_TO_CHANGE : null;
  return { source, target, word: /^\d{1,3}$/.test(word) ? +word : unchosen, mistake, place };
}

/** Then what has changed is brought into view: `changed` finds that, or else it is the open tab. */
async function ask(changes, changed) {
  address.write(changes, "pushState"); // so that Back undoes it
  const worked = follow();
  if (!changed) revealTab();
  await worked;
  if (changed?.()) reveal(changed());
}

function revealTab() {
  const view = currentView();
  if (view === "walk") walker.reveal();
  else reveal(byId(view), byId(view === "word" ? "sentence" : "views"));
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
  const choose = (word) =>
    ask({ word: word === walk.word && view !== "word" ? "" : word }, theSentence);
  drawSentence(byId("sentence"), walk, walk.word, choose);

  const undo = (label, changes) =>
    button("", `${label} ✕`, () => ask(changes, theSentence), {
      "aria-label": t("{0}. Undo this.", label),
    });
  const word = walk.words[walk.word]?.text.trim();
  const { layer } = example.mistakes.find(({ name }) => name === asked.mistake) ?? {};
  const conditions = [
    word &&
      view !== "train" &&
      undo(t("The loss is on “{0}” alone", word), {
        word: "",
        view: view !== "word" && address.read().view,
      }),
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
  // What the reader typed is kept. What "Change a word" put there belongs to the old sentence.
  const isLeftOver = source !== shown.question.source && byId("target").value === views.word.made;
  if (isLeftOver) byId("target").value = "";
  say();
  if (matchMedia("(hover: none)").matches) document.activeElement.blur(); // puts the keyboard away
  ask({ source, target: byId("target").value.trim(), word: "" }, theSentence);
};
for (const each of byId("views").children) {
  each.onclick = () => ask({ view: each.dataset.view === "walk" ? "" : each.dataset.view });
}
byId("first-walk").onclick = () => {
  ask({ view: "" });
  walker.go(walker.onTour(1));
  byId("next").focus({ preventScroll: true });
};
addEventListener("hashchange", () => {
  fillForm();
  follow();
});
fillForm();
follow();
if (address.read().stop || address.read().view) revealTab();
