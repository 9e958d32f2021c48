// Running a block of the book. cells.js fetches this, with the editor, when it is first needed.

import { el, fill, t } from "explorer/dom.js";
import { linkTo, showChanges } from "./cells.js";
import { Python } from "./python.js";

export { Editor } from "./editor.js";

const loading = el("div.python");
let python, current;

/** There is one Python, so a new run ends the one before it. */
export async function runOrStop(cell, mayStop = true) {
  const earlier = current;
  if (earlier) python.stop(earlier);
  await earlier?.ended;
  if (current || (earlier?.asked === cell && mayStop)) return;
  if (!python || python.state === "failed") {
    python = new Python("book.warm_up", { status: loading });
  }
  current = new Run(cell);
  current.ended = current.run().finally(() => (current = null));
}

/** An excerpt prints nothing, so the next block is run with it, unless that is slow. */
function lastFor(cell) {
  const next = cell.all.slice(cell.number).find(({ source, lacks }) => !source && !lacks);
  const isQuick = next?.needs.every((number) => !cell.all[number - 1].seconds);
  return cell.source && isQuick ? next : cell;
}

class Run {
  constructor(asked) {
    Object.assign(this, { asked, last: lastFor(asked), planned: [], started: Date.now() });
    this.clock = el("span", { "aria-hidden": "true" }); // or it would be read out each second
    this.cells = asked.all.slice(0, this.last.number);
    this.madeFrom = this.cells.map((cell) => cell.codeNeeded); // it may be edited meanwhile
  }

  async run() {
    const { asked, last } = this;
    const cells = this.cells
      .filter((cell) => cell === last || (cell.source ? cell.isEdited : !cell.lacks))
      .map(({ number, code, seconds, source = "" }) => ({ number, code, seconds, source }));
    fill(asked.runButton, t("Stop"));
    fill(asked.status, loading);
    const timer = setInterval(() => this.showProgress(), 500);
    let outcome;
    try {
      const { told: raised } = await python.call("book.run", { cells }, this);
      this.finish(raised ? "failed" : "done");
      outcome = this.outcome(raised && this.cells[raised - 1]);
    } catch (error) {
      this.finish("stopped");
      outcome = python.state === "failed" ? loading : error.message;
    }
    clearInterval(timer);
    fill(asked.runButton, t("Run"));
    fill(asked.status, outcome);
    showChanges(asked.all);
    if (last !== asked && this.cell === last) last.result.scrollIntoView({ block: "nearest" });
  }

  outcome(raised) {
    const { asked, last } = this;
    if (raised && raised !== asked && raised !== last) {
      return [t("An earlier block that this one needs has an error:"), this.lastFault];
    }
    if (raised === asked || !asked.source) return !raised && t("Done, in {0} s.", this.seconds);
    return last === asked
      ? t("The blocks below now use this code.")
      : [t("This ran with the code below it:"), " ", linkTo(last)];
  }

  get seconds() {
    return ((Date.now() - this.started) / 1000).toFixed(1);
  }

  hear(kind, ...told) {
    if (kind === "planned") [this.planned, this.started] = [told[0], Date.now()];
    else if (kind === "running") this.begin(this.cells[told[0] - 1]);
    else if (kind === "printed") this.print(told[0]);
    else this.fault(...told);
  }

  begin(cell) {
    this.finish("done");
    cell.showStored();
    if (cell.stored) cell.stored.hidden = true;
    cell.madeFrom = this.madeFrom[cell.number - 1];
    cell.element.dataset.state = "running";
    this.cell = cell;
    cell.showChanges();
    this.showProgress();
  }

  finish(state) {
    if (!this.cell) return;
    this.cell.element.dataset.state = state;
    if (state === "stopped" && this.cell !== this.asked) fill(this.cell.status, t("Stopped."));
  }

  print(text) {
    const { result } = this.cell;
    if (!result.lastChild?.matches("pre")) result.append(el("pre", { tabindex: 0 }));
    result.lastChild.append(text);
  }

  /** `places` are [block, line], the innermost last. */
  fault(headline, places) {
    const known = places.filter(([number]) => this.asked.all[number - 1]);
    const drawn = () =>
      el(
        "div.fault",
        el("b", headline === "AssertionError" ? t("This assert fails:") : headline),
        known.map(([number, line]) => {
          const cell = this.asked.all[number - 1];
          return el("div", linkTo(cell, line), el("code", cell.code.split("\n")[line - 1]?.trim()));
        }),
      );
    this.cell.result.append(drawn());
    this.lastFault = drawn();
    for (const [number, line] of known) {
      this.asked.all[number - 1].opened().then((editor) => editor.mark(line));
    }
  }

  showProgress() {
    if (!this.cell) return;
    const [place, count] = [this.planned.indexOf(this.cell.number) + 1, this.planned.length];
    const doing =
      this.cell === this.last
        ? t("Running…")
        : t(
            "First running block {0}, which this needs ({1} of {2})…",
            this.cell.number,
            place,
            count,
          );
    fill(this.clock, t("{0} s", Math.floor(this.seconds)));
    if (doing !== this.doing || !this.clock.isConnected) {
      fill(this.asked.status, el("progress"), (this.doing = doing), this.clock);
    }
  }
}
