// The code editor, and the reports that stand beside it.

import { indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { foldEffect, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorState, Prec } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { basicSetup } from "codemirror";
import { byId, el, fill, t } from "explorer/dom.js";

const FILLED_TO = 86; // characters

export class Editor {
  constructor(onChange, onCheck) {
    const check = () => (onCheck(), true);
    this.extensions = [
      basicSetup,
      python(),
      indentUnit.of("    "),
      syntaxHighlighting(classHighlighter),
      Prec.highest(
        keymap.of([
          { key: "Mod-Enter", run: check },
          { key: "Ctrl-Enter", run: check },
        ]),
      ),
      keymap.of([indentWithTab]),
      matchMedia("(min-width: 821px)").matches ? EditorView.lineWrapping : [],
      EditorView.contentAttributes.of({ "aria-label": t("Your code") }),
      EditorView.updateListener.of(({ docChanged }) => {
        if (!docChanged) return;
        byId("result").classList.add("stale");
        onChange(this.text);
      }),
    ];
    byId("result").dataset.stale = t("You have edited the code since this check.");
    this.view = new EditorView({ parent: byId("editor") });
  }

  get text() {
    return this.view.state.doc.toString();
  }

  /** An edit like any other, which can be undone. */
  set text(insert) {
    this.view.dispatch({ changes: { from: 0, to: this.view.state.doc.length, insert } });
  }

  /** Another file, with no history. With `foldsTask`, the docstring at its top is folded away. */
  open(doc, foldsTask) {
    this.view.setState(EditorState.create({ doc, extensions: this.extensions }));
    const [, first, rest] = this.text.match(/^(r?""".*)(\n[^]*?)"""/) ?? [];
    if (foldsTask && rest && !first.slice(4).includes('"""')) {
      this.view.dispatch({
        effects: foldEffect.of({ from: first.length, to: first.length + rest.length }),
      });
    }
  }

  showEnd() {
    this.view.dispatch({ selection: { anchor: this.view.state.doc.length }, scrollIntoView: true });
  }
}

/** Text that was filled for a terminal, set to flow again. Tables and code keep their lines. */
export function report(text) {
  const lines = [];
  let before = "";
  for (const line of text.trimEnd().split("\n")) {
    const [word] = line.trim().split(" ");
    const didNotFit = word && before.length + word.length >= FILLED_TO && !before.endsWith(":");
    const isProse =
      ![before, line].some((each) => /\S {2}/.test(each)) && !/^[A-Z]\w+:$|^-$/.test(word);
    if (didNotFit && isProse) lines.push(`${lines.pop()} ${line.trim()}`);
    else lines.push(line);
    before = line;
  }
  const shown = (line) =>
    el("div", { style: `--indent:${Math.max(0, line.search(/\S/))}ch` }, line || " ");
  return el("div.report.flowing", lines.map(shown));
}

/** A task's paragraphs flow, and what is indented keeps its columns. */
export function task(text) {
  return text
    .split(/((?:^ .*\n?)+)/m)
    .map((part, index) =>
      index % 2
        ? el("pre", { tabindex: 0 }, part.replace(/^ {1,4}/gm, ""))
        : part.split("\n\n").map((paragraph) => paragraph.trim() && el("p", withCode(paragraph))),
    );
}

export const withCode = (text) =>
  text.split("`").map((part, at) => (at % 2 ? el("code", part) : part));

/** A result `isStale` if the code has been edited since it was checked. */
export function showResult(contents, isStale) {
  fill(byId("result"), contents).classList.toggle("stale", Boolean(isStale));
}

export function verdict(passed, text) {
  return el(passed ? "h2.passed" : "h2.spoiled", `${passed ? "✓" : "✕"} ${text}`);
}
