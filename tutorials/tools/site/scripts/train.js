// A tiny model trains, a few steps in each call, so that it can be watched and stopped.

import { button, byId, el, exactly, fill, reveal, roughly, t } from "explorer/dom.js";
import { heatmap, hideTip } from "explorer/heatmap.js";
import { say } from "./message.js";

const STEPS_AT_ONCE = 5;
const [WIDTH, HEIGHT, HIGHEST] = [440, 220, 3]; // of the curve, and the loss at its top

export class TrainView {
  run = 0;
  losses = [];
  planted = { mistake: "", place: "" };

  constructor(python, ask) {
    Object.assign(this, { python, ask });
    byId("start").onclick = () => (this.isRunning ? this.pause() : this.train());
    byId("afresh").onclick = () => this.afresh(this.run + 1);
  }

  /** Another mistake begins from the same weights, so that the two curves can be compared. */
  show(walk, { mistake, place }) {
    const said = mistake
      ? t(
          "It trains with the planted mistake. Does its loss give that away? The dashed line is a run without it, once you have made one.",
        )
      : [
          t("Would it still learn with a wrong gradient? "),
          button("", t("Plant a mistake"), () => this.ask({ view: "mistake" })),
        ];
    fill(byId("planted"), said);
    const isOther = mistake !== this.planted.mistake || place !== this.planted.place;
    this.planted = { mistake, place };
    if (isOther || !(this.latest || this.isRunning)) this.afresh(this.run);
  }

  pause() {
    this.isRunning = false;
    byId("start").textContent = this.isFinished
      ? t("Train again")
      : this.losses.length
        ? t("Go on")
        : t("Train");
  }

  get isFinished() {
    return this.latest && this.latest.step === this.latest.steps;
  }

  afresh(run) {
    Object.assign(this, { run, losses: [], latest: null });
    this.pause();
    this.advance(0);
  }

  async train() {
    if (this.isFinished) this.afresh(this.run + 1);
    reveal(byId("training"), byId("start"));
    const turn = (this.isRunning = {}); // an earlier loop may still be waiting for its answer
    byId("start").textContent = t("Stop");
    while (this.isRunning === turn) {
      const isWell = await this.advance(STEPS_AT_ONCE);
      if (this.isRunning === turn && (!isWell || this.isFinished)) this.pause();
    }
  }

  async advance(steps) {
    const { run, losses, planted } = this;
    if (this.python.state === "loading") byId("progress").textContent = t("Waiting for Python…");
    try {
      const { told } = await this.python.call("reversing.advance", { run, steps, ...planted });
      if (losses === this.losses) {
        losses.push(...told.losses);
        if (!planted.mistake && told.step) this.healthy = losses;
        this.draw((this.latest = told));
      }
      return true;
    } catch (error) {
      byId("progress").textContent = "";
      say(error.message);
      return false;
    }
  }

  draw({ step, steps, right, tested, source, wanted, said, attention }) {
    const loss = step ? t(" · loss {0}", roughly(this.losses.at(-1))) : "";
    byId("progress").textContent = t(
      "Step {0} of {1}{2} · {3} of {4} new lists right",
      step,
      steps,
      loss,
      right,
      tested,
    );
    const end = (tokens) =>
      tokens.map((token) => (token === "</s>" ? t("end") : token.replace(/[<>]/g, "")));
    const [rows, columns] = [end(wanted), end(source)];
    const heads = attention.map((weights, head) => {
      const describe = (row, column) => [
        t("Writing {0}, looking at {1}", rows[row], columns[column]),
        [t("weight"), exactly(weights[row][column])],
      ];
      const name = t("Head {0}", head + 1);
      return el(
        "div",
        el("span.absent", name),
        heatmap({ name, numbers: weights.flat(), rows, columns, peak: 1, describe }),
      );
    });
    const line = (name, tokens, isWrong = () => false) => [
      el("span.absent", name),
      tokens.map((token, i) => el(isWrong(i) ? "span.spoiled" : "span", token)),
    ];
    // A tooltip here is of an earlier step. Training goes on behind other tabs, which keep theirs.
    if (byId("training").offsetParent) hideTip();
    fill(
      byId("training"),
      el(
        "figure",
        el("figcaption", t("The loss, step by step")),
        curve(this.losses, this.planted.mistake && this.healthy, steps),
      ),
      el(
        "figure",
        el(
          "figcaption",
          t("Cross-attention: where each digit that it writes (row) looks in the list (column)"),
        ),
        el("div.heads", heads),
        el(
          "div.digits",
          line(t("The list"), columns),
          line(t("It says"), end(said), (i) => said[i] !== wanted[i]),
        ),
      ),
    );
  }
}

function curve(losses, control, steps) {
  function shape(tag, attributes, ...children) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const pair of Object.entries(attributes)) made.setAttribute(...pair);
    return fill(made, children);
  }
  const x = (step) => (WIDTH * step) / steps;
  const y = (loss) => HEIGHT * (1 - Math.min(loss, HIGHEST) / HIGHEST);
  const levels = [0, 1, 2, 3].map((loss) => [
    shape("line", { x2: WIDTH, y1: y(loss), y2: y(loss) }),
    shape("text", { x: -14, y: y(loss) + 4 }, `${loss}`),
  ]);
  const ticks = [0, steps / 2, steps].map((step) =>
    shape("text", { x: x(step), y: HEIGHT + 18, "text-anchor": "middle" }, `${step}`),
  );
  const line = (kind, points) => {
    const d = points.map((loss, step) => `${step ? "L" : "M"}${x(step)} ${y(loss)}`).join("");
    return d && shape("path", { class: kind, d });
  };
  const frame = { class: "curve", viewBox: `-18 -8 ${WIDTH + 32} ${HEIGHT + 32}` };
  return shape(
    "svg",
    { ...frame, role: "img", "aria-label": t("The loss") },
    levels,
    ticks,
    line("control", control || []),
    line("run", losses),
  );
}
