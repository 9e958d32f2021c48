// What is kept in the browser: an entry for each file, so that two tabs never undo each other.
// The keys are a stored format. Keep reading them, or readers lose their work.
//
//   file, folder, name     an answer            read, chapter         "yes" or "no"
//   passed, folder, name   "yes"                place, chapter        see place.js
//   listing, folder        its exercises        chapter               the latest one
//   title, folder          a handout's          block, chapter, key   a block that was edited
//   folder, exercise, student, pasted           what the pages had open

import { t } from "explorer/dom.js";
import { say } from "./message.js";

// Several sites may share one host, as on GitHub Pages. A site's languages share their work.
const PREFIX = `numformer 1 ${new URL("..", import.meta.url).pathname} `;
const unsaved = new Map();

const keyOf = (path) => PREFIX + JSON.stringify(path);

/** A path is a list of texts, such as ["file", folder, name]. */
export function read(...path) {
  if (unsaved.has(keyOf(path))) return unsaved.get(keyOf(path));
  try {
    return localStorage.getItem(keyOf(path));
  } catch {
    return null;
  }
}

/** Null removes it. The reader is warned if `isWork` and it cannot be kept. */
export function write(path, text, isWork = true) {
  try {
    if (text === null) localStorage.removeItem(keyOf(path));
    else localStorage.setItem(keyOf(path), text);
    unsaved.delete(keyOf(path));
  } catch {
    if (!isWork) return;
    unsaved.set(keyOf(path), text);
    say(
      t(
        "This browser's storage is full, or turned off, so your work will be lost with this page. Download it, or copy it, before you go.",
      ),
    );
  }
}

/** The path of everything that is kept. */
export function paths() {
  const keys = new Set(unsaved.keys());
  try {
    for (const key of Object.keys(localStorage)) keys.add(key);
  } catch {
    // Storage is turned off, which `write` reports.
  }
  const ours = [...keys].filter((key) => key.startsWith(PREFIX));
  return ours
    .map((key) => JSON.parse(key.slice(PREFIX.length)))
    .filter((path) => read(...path) !== null);
}

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
