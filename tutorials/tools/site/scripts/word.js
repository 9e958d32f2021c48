// One word of the target: change it, see where its gradient goes, and learn it step by step.

import { button, byId, el, fill, percent, roughly, t } from "explorer/dom.js";
import { labelsOf, reachCard } from "explorer/pictures.js";
import { fullTitle, stagesOf } from "explorer/tree.js";
import { say } from "./message.js";

export class WordView {
  constructor(python, ask) {
    Object.assign(this, { python, ask });
    byId("change").onsubmit = (event) => {
      event.preventDefault();
      this.change(byId("replacement").value);
    };
    byId("step").onclick = () => this.learn(this.count + 1);
    byId("forget").onclick = () => this.learn(0);
  }

  show(walk, asked) {
    if (walk === this.walk) return;
    Object.assign(this, { walk, asked: { ...asked, word: walk.word }, count: 0 });
    const word = walk.words[walk.word];
    for (const id of ["change", "reach"]) byId(id).hidden = !word;
    byId("step").closest("section").hidden = !word;
    if (!word) return;

    const isEnd = walk.word === walk.words.length - 1;
    byId("change-label").textContent = isEnd
      ? t("Go on, in place of the end, with")
      : t("In place of “{0}”", word.text.trim());
    byId("replacement").value = "";
    byId("replacement").placeholder = word.text === " Hund" ? "Pferd" : "";
    const rivals = word.likeliest
      .filter(([token]) => token !== word.text && /^ \p{L}/u.test(token))
      .map(([token, chance]) =>
        button("", [token, " ", el("small", percent(chance))], () => this.change(token)),
      );
    fill(
      byId("rivals"),
      rivals.length && el("span.absent", t("or a token that the model thought of:")),
      rivals,
    );
    this.drawSteps([word]);
    fill(byId("reach"), sourceWords(walk), reachCard(walk), weights(walk));
  }

  change(typed) {
    const text = typed.trim() || byId("replacement").placeholder;
    if (!text) return say(t("Type a German word first."));
    const words = this.walk.words.slice(0, -1).map((word) => word.text);
    const { word } = this.asked;
    const isJoined = /^[.,;:!?]/.test(text) || /^\p{L}/u.test(words[word] ?? ""); // as after a bracket
    words[word] = isJoined ? text : ` ${text}`;
    byId("target").value = this.made = words.join("").trim();
    say();
    this.ask({ target: this.made, word }, () => byId("sentence"));
  }

  async learn(count) {
    const { walk, asked } = this;
    this.count = count;
    try {
      const { told } = await this.python.call("exploring.steps", { ...asked, count });
      if (walk !== this.walk || told.length > this.count + 1) return;
      this.drawSteps(told);
      byId("step").parentElement.scrollIntoView({ block: "nearest" }); // below the newest row
    } catch (error) {
      say(error.message);
    }
  }

  drawSteps(history) {
    const rows = history.map(({ chance, translation }, step) => [
      el("small", step ? t("step {0}", step) : t("before")),
      el("span.meter", { style: `--share:${chance}` }),
      el("b", percent(chance)),
      el("span", translation && [el("small", t("translates as ")), translation]),
    ]);
    const aside =
      this.asked.mistake && el("p.absent", t("The steps are taken with the planted mistake."));
    fill(byId("steps"), el("div.steps", rows), aside);
  }
}

function sourceWords(walk) {
  const lengths = walk.stops.get("source_input").byToken ?? [];
  const peak = Math.max(...lengths) || 1;
  const tokens = labelsOf(walk, "tokens 0").map((token, i) =>
    el(
      "span",
      { style: `--share:${(lengths[i] ?? 0) / peak}` },
      token,
      el("small", roughly(lengths[i])),
    ),
  );
  const aside = el("span.aside", t("the length of the gradient at each one's embedding"));
  return el(
    "section.array",
    el("h3", t("The source words that it reaches"), aside),
    el("div.shaded", tokens),
  );
}

function weights(walk) {
  const stages = stagesOf(walk.root).filter(
    (stop) => stop.parent.stack && stop.parent !== walk.root,
  );
  const peak = Math.max(...stages.map((stop) => stop.ofWeights)) || 1;
  const bars = (lane) =>
    stages
      .filter((stop) => stop.lane === lane)
      .map((stop) => [
        el("span", fullTitle(stop)),
        el("span.meter", { style: `--share:${stop.ofWeights / peak}` }),
        el("span", roughly(stop.ofWeights)),
      ]);
  const aside = el("span.aside", t("the length of the gradient of all a layer's weights"));
  const lanes = [0, 1].map((lane) => el("div.bars", bars(lane)));
  return el(
    "section.array",
    el("h3", t("The layers that would learn"), aside),
    el("div.pair", lanes),
  );
}
