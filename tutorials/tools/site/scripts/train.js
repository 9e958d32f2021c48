// A tiny model trains, a few steps in each call, so that it can be watched and stopped.

import { byId, el, exactly, fill, roughly, t } from "explorer/dom.js";
import { heatmap, hideTip } from "explorer/heatmap.js";
import { say } from "./python.js";

const STEPS_AT_ONCE = 5;
const [WIDTH, HEIGHT, HIGHEST] = [440, 220, 3]; // of the curve, and the loss at its top

export class TrainView {
  run = 0;
  losses = [];

  constructor(python) {
    this.python = python;
    byId("start").onclick = () => (this.isRunning ? this.pause() : this.train());
    byId("afresh").onclick = () => this.afresh();
  }

  show() {
    if (!this.latest) this.advance(0);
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

  afresh() {
    Object.assign(this, { run: this.run + 1, losses: [], latest: null });
    this.pause();
    this.advance(0);
  }

  async train() {
    if (this.isFinished) this.afresh();
    const turn = (this.isRunning = {}); // an earlier loop may still be waiting for its answer
    byId("start").textContent = t("Stop");
    while (this.isRunning === turn) {
      const isWell = await this.advance(STEPS_AT_ONCE);
      if (this.isRunning === turn && (!isWell || this.isFinished)) this.pause();
    }
  }

  async advance(steps) {
    const { run } = this;
    if (this.python.state === "loading") byId("progress").textContent = t("Waiting for Python…");
    try {
      const { told } = await this.python.call("reversing.advance", { run, steps });
      if (run === this.run) {
        this.losses.push(...told.losses);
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
      el("figure", el("figcaption", t("The loss, step by step")), curve(this.losses, steps)),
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

function curve(losses, steps) {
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
  const d = losses.map((loss, step) => `${step ? "L" : "M"}${x(step)} ${y(loss)}`).join("");
  const frame = { class: "curve", viewBox: `-18 -8 ${WIDTH + 32} ${HEIGHT + 32}` };
  return shape(
    "svg",
    { ...frame, role: "img", "aria-label": t("The loss") },
    levels,
    ticks,
    d && shape("path", { d }),
  );
}
