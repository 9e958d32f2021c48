// A chapter's blocks of Python: their buttons, the reader's edits, and what those have outdated.

import { button, el, fill, t } from "explorer/dom.js";
import { say } from "./message.js";
import { keepShowing } from "./progress.js";
import * as store from "./store.js";

const LONG = 20; // seconds in slow blocks; with the quick ones before them, it may be half a minute

export function copyButton(text) {
  const copy = button("", t("Copy"), async () => {
    await navigator.clipboard.writeText(text());
    fill(copy, t("Copied"));
    setTimeout(() => fill(copy, t("Copy")), 1500);
  });
  return navigator.clipboard && copy; // which a page without https does not get
}

/** The editor and the worker come when they are first needed. */
async function loaded() {
  try {
    return await import("./running.js");
  } catch (error) {
    say(t("The editor could not be fetched ({0}). Please load the page again.", error.message));
    return new Promise(() => {});
  }
}

class Cell {
  /** `all` are the chapter's cells, in order. staging.py has put the rest into the element. */
  constructor(element, chapter, all) {
    const { number, key, needs, seconds, source, lacks, picture } = element.dataset;
    Object.assign(this, { element, all, source, lacks, number: +number, seconds: +seconds });
    this.needs = needs.split(" ").map(Number); // with its own number
    this.path = ["block", chapter, key];
    this.listing = element.querySelector(".highlight");
    this.code = this.original = this.listing.textContent.replace(/\n$/, "");
    this.picture = picture && document.querySelector(`article img[src$="/${picture}.png"]`);
    this.stored = element.querySelector(".highlight-output");
    this.result = el("div.result", { "aria-live": "polite" });
    this.remark = el("p.outdated", { hidden: true });
  }

  draw() {
    const notebook = document.querySelector(".downloads a[href$='.ipynb']").href;
    const offer = el("a", { href: notebook, download: "" }, t("Get the notebook"));
    const seconds = this.needs.reduce((sum, number) => sum + this.all[number - 1].seconds, 0);
    const time =
      seconds < 90 ? t("{0} seconds", seconds) : t("{0} minutes", Math.round(seconds / 60));
    let caution = seconds > 0 && t("In a laptop's browser, this takes about {0}. ", time);
    if (this.lacks) caution = t("This needs {0}, which a browser does not have. ", this.lacks);
    const onRun = async ({ detail }) => detail > 1 || (await loaded()).runOrStop(this);
    this.runButton = button(".run", t("Run"), onRun);
    this.editButton = button("", t("Edit"), async () => (await this.opened()).view.focus());
    this.resetButton = button("", t("Reset"), () => this.reset(), { hidden: true });
    this.status = el("div.status", { role: "status" });
    const tools = el(
      "div.tools",
      !this.lacks && [this.runButton, this.editButton, this.resetButton],
      copyButton(() => this.code),
      el("small", t("block {0}", this.number)),
    );
    const warning = caution && el("p.caution", caution, (this.lacks || seconds >= LONG) && offer);
    this.listing.parentElement.after(...[tools, warning || [], this.status, this.remark].flat());
    this.element.append(this.result);
    if (this.picture) this.picture.parentElement.after((this.aside = el("span.outdated")));
    this.madeFrom = this.firstMadeFrom = this.codeNeeded;
  }

  get isEdited() {
    return this.code !== this.original;
  }

  /** All the code that this block's output and picture depend on. */
  get codeNeeded() {
    return this.needs.map((number) => this.all[number - 1].code).join("\0");
  }

  async opened() {
    const { Editor, runOrStop } = await loaded();
    if (!this.editor) {
      const parent = el("div.editor");
      const onChange = (text) => this.change(text);
      this.editor = new Editor(parent, onChange, () => runOrStop(this, false));
      this.editor.open(this.code);
      this.listing.replaceWith(parent);
      this.editButton.hidden = true;
    }
    return this.editor;
  }

  change(code) {
    this.code = code;
    store.write(this.path, this.isEdited ? code : null);
    showChanges(this.all);
  }

  /** As an edit, so that it can be undone. */
  reset(isSure = false) {
    if (!isSure && this.isEdited && !confirm(t("Throw away your changes to this block?"))) return;
    if (this.isEdited) this.editor.text = this.original;
    this.showStored();
    showChanges(this.all);
  }

  showStored() {
    fill(this.result);
    fill(this.status);
    if (this.stored) this.stored.hidden = false;
    this.editor?.mark(null);
    this.madeFrom = this.firstMadeFrom;
    delete this.element.dataset.state;
  }

  /** What this browser has kept, which another tab may have changed. */
  async restore() {
    const kept = store.read(...this.path) ?? this.original;
    if (kept === this.code) return;
    this.code = kept;
    if (this.isEdited) this.element.closest("details")?.setAttribute("open", "");
    (await this.opened()).open(this.code);
  }

  showChanges() {
    const { state } = this.element.dataset;
    const isOutdated = this.madeFrom !== this.codeNeeded && state !== "running";
    // A change that was taken back makes the stored output right again.
    if (isOutdated && this.codeNeeded === this.firstMadeFrom)
      return (this.showStored(), this.showChanges());
    this.element.classList.toggle("edited", this.isEdited);
    this.element.classList.toggle("is-outdated", isOutdated);
    this.resetButton.hidden = state === "running" || !(this.isEdited || state);
    // An edit far above, or in a fold, would otherwise be hard to think of.
    const changed = this.needs.map((n) => this.all[n - 1]).filter((c) => c.isEdited && c !== this);
    const remarks = [
      isOutdated && t("This output is from before your change."),
      changed.length && [t("It depends on what you changed in:"), changed.map((c) => linkTo(c))],
    ];
    const hasOutput = !this.source && (this.stored || state);
    fill(
      this.remark,
      remarks.flat(2).map((each) => each && el("span", each)),
    );
    this.remark.hidden = !hasOutput || !this.remark.firstChild;
    if (!this.picture) return;
    const isDrawnFromOther = this.codeNeeded !== this.firstMadeFrom;
    const said = t(
      "This picture is from the original code, not from yours. The notebook can draw yours.",
    );
    fill(this.aside, isDrawnFromOther && said).hidden = !isDrawnFromOther;
  }
}

/** In each block, and in one line at the top. */
export function showChanges(cells) {
  for (const cell of cells) cell.showChanges();
  const edited = cells.filter((cell) => cell.isEdited);
  const resetAll = () =>
    confirm(t("Throw away all your changes to this chapter?")) &&
    edited.forEach((cell) => cell.reset(true));
  const said = [
    t("You have changed:"),
    edited.map((cell) => linkTo(cell)),
    button("", t("Reset all"), resetAll),
  ];
  fill(document.querySelector(".changes"), said).hidden = !edited.length;
}

export function linkTo(cell, line) {
  const label = line ? t("block {0}, line {1}", cell.number, line) : t("block {0}", cell.number);
  return button(".link", label, async () => {
    cell.element.closest("details")?.setAttribute("open", "");
    (await cell.opened()).goTo(line ?? 1);
  });
}

/** An edit is kept under its block's original code. If the book has changed that, it shows here. */
function orphans(chapter, cells) {
  const isOrphan = ([kind, of, key]) =>
    kind === "block" && of === chapter && !cells.some(({ path }) => path[2] === key);
  const paths = store.paths().filter(isOrphan);
  return paths.map((path) => {
    const remove = () =>
      confirm(t("Throw away the code that is here?")) && (store.write(path, null), fold.remove());
    const fold = el(
      "details.orphan",
      el("summary", t("Your version of a block that the book has changed since")),
      el("pre", store.read(...path)),
      el("div.tools", button("", t("Remove"), remove)),
    );
    return fold;
  });
}

export function makeCells(chapter) {
  const cells = [];
  for (const each of document.querySelectorAll(".cell")) cells.push(new Cell(each, chapter, cells));
  for (const cell of cells) cell.draw();
  const changes = el("p.changes.tools", { hidden: true });
  document.querySelector(".downloads").after(changes, ...orphans(chapter, cells));
  const restore = () => {
    for (const cell of cells) cell.restore();
    showChanges(cells);
  };
  keepShowing(restore);
}
