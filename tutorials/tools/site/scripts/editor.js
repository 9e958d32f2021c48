// The code editor.

import { indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { foldEffect, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorState, Prec, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, keymap } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { basicSetup } from "codemirror";
import { t } from "explorer/dom.js";

const markLine = StateEffect.define(); // with the line's start, or null
const markedLine = StateField.define({
  create: () => Decoration.none,
  update(marks, { effects, docChanged }) {
    const start = effects.find((effect) => effect.is(markLine))?.value;
    if (start === undefined && !docChanged) return marks;
    return Decoration.set(start == null ? [] : Decoration.line({ class: "at-fault" }).range(start));
  },
  provide: (field) => EditorView.decorations.from(field),
});

export class Editor {
  constructor(parent, onChange, onCheck) {
    const check = () => (onCheck(), true);
    this.extensions = [
      basicSetup,
      markedLine,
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
      EditorView.updateListener.of(({ docChanged }) => docChanged && onChange(this.text)),
    ];
    this.view = new EditorView({ parent });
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

  /** Until the next edit. Null takes the mark away. */
  mark(line) {
    this.view.dispatch({ effects: markLine.of(line && this.#startOf(line)) });
  }

  goTo(line) {
    const anchor = this.#startOf(line);
    const effects = EditorView.scrollIntoView(anchor, { y: "center" });
    this.view.dispatch({ selection: { anchor }, effects });
  }

  #startOf(line) {
    return this.view.state.doc.line(Math.min(line, this.view.state.doc.lines)).from;
  }

  showEnd() {
    this.view.dispatch({ selection: { anchor: this.view.state.doc.length }, scrollIntoView: true });
  }
}
