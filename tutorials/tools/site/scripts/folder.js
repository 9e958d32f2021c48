// An exercise folder in the browser's storage. It holds only what differs from the starters.

import { strToU8, zipSync } from "fflate";
import { el, t } from "explorer/dom.js";
import { LANGUAGE, progressOf } from "./progress.js";
import * as store from "./store.js";

const MANIFEST = "exercises.json";

export class Folder {
  static usual; // the listing of a folder, until Python has made another

  /** A learner's own has the key "". */
  constructor(key) {
    this.key = key;
  }

  static all() {
    return Folder.keys().map((key) => new Folder(key));
  }

  static keys() {
    const files = store.paths().filter(([kind]) => kind === "file");
    return [...new Set(["", ...files.map(([, key]) => key).sort()])];
  }

  get files() {
    const ours = store.paths().filter(([kind, key]) => kind === "file" && key === this.key);
    return Object.fromEntries(ours.map((path) => [path[2], store.read(...path)]));
  }

  get listing() {
    const kept = store.read("listing", this.key);
    return kept ? JSON.parse(kept) : Folder.usual;
  }

  set listing(listing) {
    this.write(MANIFEST, listing.manifest);
    store.write(["listing", this.key], JSON.stringify(listing));
  }

  get title() {
    const { student, isHandout } = this.listing;
    if (isHandout) return store.read("title", this.key) ?? t("A class");
    return student || t("My own practice");
  }

  /** Once there is a class's folder, a reader's own must not be mistaken for it. */
  get isForHandingIn() {
    return Boolean(this.key) || !Folder.all().some(({ listing }) => listing.isHandout);
  }

  /** In the page's language. A list that an older site kept has only the English. */
  get exercises() {
    return this.listing.exercises.map((each) => ({ ...each, ...each[LANGUAGE] }));
  }

  /** The exercises, and then any other Python files, such as a helper module. */
  get entries() {
    const { exercises } = this;
    const isOther = (file) => file.endsWith(".py") && !exercises.some((each) => each.file === file);
    const others = Object.keys(this.files).filter(isOther).sort();
    return [
      ...exercises,
      ...others.map((file) => ({ name: file, file, isOther: true, hints: [] })),
    ];
  }

  read(file) {
    return store.read("file", this.key, file);
  }

  entryNamed(wanted) {
    return this.entries.find(({ name }) => name === wanted);
  }

  /** The file, and those here that it imports, directly or not. */
  usedBy(file, files = this.files) {
    const used = new Set([file]);
    for (const each of used) {
      const names = files[each]
        ?.match(/^[ \t]*(import|from) .*/gm)
        ?.join(" ")
        .match(/[\p{L}\d_]+/gu);
      for (const name of names ?? []) if (`${name}.py` in files) used.add(`${name}.py`);
    }
    return [...used];
  }

  /** Null removes it. Either way, no file that uses it has passed since. */
  write(file, text) {
    if (text === this.read(file)) return;
    const files = { ...this.files, [file]: this.read(file) ?? "" };
    for (const each of Object.keys(files)) {
      if (this.usedBy(each, files).includes(file)) this.setPassed(each, false);
    }
    store.write(["file", this.key, file], text);
  }

  hasPassed(file) {
    return Boolean(store.read("passed", this.key, file));
  }

  setPassed(file, passed) {
    store.write(["passed", this.key, file], passed ? "yes" : null);
  }

  /** The whole folder, as the command line would have it. This needs no Python. */
  download(name) {
    const manifest = { ...JSON.parse(this.listing.manifest), language: LANGUAGE };
    const files = Object.entries({
      ...Object.fromEntries(this.exercises.map(({ file, starter }) => [file, starter])),
      ...this.files,
      [MANIFEST]: JSON.stringify(manifest, null, 2),
      "progress.json": JSON.stringify(progressOf(this), null, 2),
    });
    const zip = zipSync(Object.fromEntries(files.map(([file, text]) => [file, strToU8(text)])));
    const href = URL.createObjectURL(new Blob([zip], { type: "application/zip" }));
    el("a", { href, download: `${name}.zip` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
