// A mistake from the catalogue, planted in the model, and the gradients that it spoils.

import { button, byId, codeLines, el, fill, t } from "explorer/dom.js";
import { everyStop, fullTitle, lineage, stagesOf, verdictOn } from "explorer/tree.js";

const SUGGESTED = {
  "feed-forward-1": t("Skip the ReLU going back"),
  "pre-norm-1": t("Forget the residual"),
  "softmax-1": t("Treat softmax as a sigmoid"),
  "decoder-1": t("Forget to add up the memory's gradient"),
};
const theDamage = () => byId("damage").firstChild;
const weightsIn = (stop) =>
  everyStop(stop).flatMap((each) =>
    each.pictures
      .filter(({ role }) => role === "weight")
      .map((picture) => ({ ...picture, stop: each })),
  );

export class MistakeView {
  constructor(python, ask, mistakes) {
    Object.assign(this, { python, ask, mistakes });
    const groups = [...new Set(mistakes.map(({ layer }) => layer))].map((label) =>
      el(
        "optgroup",
        { label },
        mistakes
          .filter(({ layer }) => layer === label)
          .map(({ name, description }) =>
            el("option", { value: name }, `${label}: ${t(description).replaceAll("`", "")}`),
          ),
      ),
    );
    fill(byId("which"), el("option", { value: "" }, t("None")), groups);
    byId("which").onchange = () => this.plant(byId("which").value);
    byId("where").onchange = () => ask({ place: byId("where").value }, theDamage);
  }

  /** In the middle of the model, so that there are gradients before it and after. */
  plant(mistake) {
    const { places = [] } = this.mistakes.find(({ name }) => name === mistake) ?? {};
    const middle = places.findLast((place) => place.startsWith("decoder.layers.1."));
    this.ask({ mistake, place: middle ?? places.at(-1) }, theDamage);
  }

  show(walk, asked) {
    if (walk === this.walk) return;
    this.walk = walk;
    this.whole ??= walk; // a wrong layer may leave some stops out
    const { places = [] } = this.mistakes.find(({ name }) => name === asked.mistake) ?? {};
    const named = (place) => fullTitle(walk.stops.get(place) ?? this.whole.stops.get(place));
    const everywhere = el("option", { value: "everywhere" }, t("All {0} of them", places.length));
    fill(
      byId("where"),
      places.map((place) => el("option", { value: place }, named(place))),
      places.length > 1 && everywhere,
    );
    byId("which").value = asked.mistake;
    Object.assign(byId("where"), { value: asked.place, disabled: !places.length });

    if (!walk.mistake) {
      const tries = Object.entries(SUGGESTED).map(([name, label]) =>
        button("", label, () => this.plant(name)),
      );
      return fill(byId("damage"), el("p.row", el("span.absent", t("For a start:")), tries));
    }
    const { raised, code } = walk.mistake;
    fill(
      byId("damage"),
      el("p.outcome", { role: "status" }, outcome(walk)),
      el(
        "p",
        button("", t("Train a tiny model with this mistake"), () => this.ask({ view: "train" })),
      ),
      raised ? el("pre.report", raised) : this.map(walk),
      el("section.array", el("h3", t("The code")), el("div.pair", sources(code))),
      this.report(asked.mistake),
    );
  }

  map(walk) {
    const row = (stop) => {
      const planted = walk.mistake.planted
        .map((name) => walk.stops.get(name))
        .find((each) => lineage(each).includes(stop));
      const weights = weightsIn(stop);
      const cells = weights.map((each) =>
        el(each.verdict ? "span.cell.wrong" : "span.cell", {
          title: `${each.stop.name}.${each.name}: ${each.verdict ? verdictOn(each) : t("right")}`,
        }),
      );
      const wrong = weights.filter(({ verdict }) => verdict).length;
      const label = el("span", fullTitle(stop), " ", planted && el("span.planted", t("mistake")));
      const visit = () =>
        this.ask({ view: "", stop: (planted ?? stop).name, going: "back", tour: "" });
      return button(planted ? ".has-mistake" : "", [label, el("span.cells", cells)], visit, {
        "aria-label": t(
          "{0}: {1} of {2} gradients are wrong",
          fullTitle(stop),
          wrong,
          weights.length,
        ),
      });
    };
    const lanes = [0, 1].map((lane) =>
      el(
        "div.damage",
        stagesOf(walk.root)
          .filter((stop) => stop.lane === lane)
          .map(row),
      ),
    );
    const key = [
      t("Each square is the gradient of one array of weights: "),
      el("span.cell"),
      t(" right, "),
      el("span.cell.wrong"),
      t(" wrong. "),
    ];
    const order = t("The gradient starts at the loss and goes up. Press a row to see its numbers.");
    const oddities = t(
      "Both inputs and the output share one table. A key's bias may stay right among wrong ones: its gradient is 0.",
    );
    return [el("p.absent", key, order), el("div.pair", lanes), el("p.absent", oddities)];
  }

  report(mistake) {
    const text = el("pre.report", { tabindex: 0 }, t("Checking…"));
    const ontoggle = () =>
      this.python.call("exploring.report_on", { mistake }).then(
        ({ told }) => fill(text, told),
        (error) => fill(text, error.message),
      );
    return el(
      "details",
      { ontoggle },
      el("summary", t("What the gradient checker says of this layer")),
      text,
    );
  }
}

function outcome(walk) {
  if (walk.mistake.raised)
    return [
      el("b", t("Here this mistake is loud:")),
      t(
        " the pass stops with an error. Where the shapes happen to fit, it may be silent, so try another place too.",
      ),
    ];
  const weights = weightsIn(walk.root).filter(({ isTwin }) => !isTwin);
  const wrong = weights.filter(({ verdict }) => verdict).length;
  if (!wrong) {
    return [
      el("b", t("No weight's gradient is spoiled here.")),
      t(
        " The mistake is real. It may need what this pass lacks, such as a batch, padding, label smoothing or a repeated token; or it harms an array that nothing here reads again. The checker, below, exposes it.",
      ),
    ];
  }
  const loss = walk.mistake.sameLoss
    ? t(" The loss is just what it was, and nothing complained.")
    : t(" This mistake is in the forward pass, so the loss has changed too.");
  return [
    el(
      "b",
      wrong > 1
        ? t("{0} of the {1} arrays of weights get a wrong gradient.", wrong, weights.length)
        : t("1 of the {0} arrays of weights gets a wrong gradient.", weights.length),
    ),
    loss,
  ];
}

function sources({ wrong, right }) {
  const shown = (caption, text) => el("figure.source", el("figcaption", caption), codeLines(text));
  return [shown(t("With the mistake"), wrong), shown(t("The library's"), right)];
}
