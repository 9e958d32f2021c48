// The gradient checker, for any code that is pasted.

import "explorer/cuts.js";
import { byId, el, t } from "explorer/dom.js";
import { Editor } from "./editor.js";
import { Python } from "./python.js";
import { markResultStale, onSingleClick, report, showResult, verdict } from "./reports.js";
import * as store from "./store.js";

const EXAMPLE = `import numpy as np


def forward(x, h, w):
    y = np.tanh(x + h @ w)
    return y, (h, w, y)


def backward(d_y, cache):
    h, w, y = cache
    d_sum = d_y * (1 - y)
    return d_sum, d_sum @ w.T, h.T @ d_sum


def cases():
    rng = np.random.default_rng(0)
    x, h, w = rng.normal(size=(2, 5)), rng.normal(size=(2, 3)), rng.normal(size=(3, 5))
    yield forward, backward, x, h, w  # for an object: yield MyLayer(), x
`;
const python = new Python("pasted.warm_up");
const editor = new Editor(byId("editor"), save, check);
const show = (...contents) => showResult(contents, checked !== editor.text);
const headline = (kind, text) =>
  kind === "incomplete" ? el("h2.incomplete", `? ${text}`) : verdict(kind === "passed", text);
let checking, checked;

function save(text) {
  markResultStale();
  store.write(["pasted"], text);
}

async function check() {
  if (checking) return;
  [checking, checked] = [{}, editor.text];
  byId("check").textContent = t("Stop");
  show(el("p.absent", python.state === "loading" ? t("Waiting for Python…") : t("Checking…")));
  try {
    const { told } = await python.call("pasted.check", { code: checked }, checking);
    if (told.drafted) {
      if (checked === editor.text) editor.text = checked = told.drafted;
      editor.showEnd();
      show(
        el(
          "p.notice",
          t(
            "We have added a draft of cases() at the end of your code. Its shapes are guesses: look at them, and press Check again.",
          ),
        ),
      );
    } else {
      const isWell = !told.problem && told.reports.every(({ passed }) => passed);
      const doubt = t(
        "The inputs in cases() are our guesses, so this is no verdict yet. Correct them, delete the line that calls them a draft, and check again.",
      );
      show(
        told.isDraft && !isWell && el("p.notice", doubt),
        told.reports.map(({ verdict: kind, text }) => {
          const [heading, ...rest] = text.split("\n");
          return [headline(kind, heading), report(rest.join("\n").replace(/^\n/, ""))];
        }),
        told.problem && [
          headline("incomplete", t("It could not be checked")),
          report(told.problem),
        ],
        told.leftOut.length > 0 &&
          el(
            "p.notice",
            t("Not checked, since cases() does not use it: {0}", told.leftOut.join(", ")),
          ),
        told.printed && [el("h3", t("Your code printed")), el("pre.report", told.printed)],
      );
    }
  } catch (error) {
    show(el("p.notice", error.message));
  }
  checking = null;
  byId("check").textContent = t("Check");
}

function replaceWith(text) {
  if (["", EXAMPLE].includes(editor.text) || confirm(t("Throw away the code that is here?"))) {
    editor.text = text;
    editor.view.focus();
    show();
  }
}

onSingleClick(byId("check"), () => (checking ? python.stop(checking) : check()));
byId("clear").onclick = () => replaceWith("");
byId("example").onclick = () => replaceWith(EXAMPLE);
addEventListener("storage", () => {
  // Another tab has written. Typing on here would undo that.
  const stored = store.read("pasted");
  if (stored !== null && stored !== editor.text) {
    editor.open(stored);
    show();
  }
});
editor.open((checked = store.read("pasted") ?? EXAMPLE));
if (editor.text === EXAMPLE)
  show(el("p.absent", t("This example has a slip. Press Check to find it.")));
