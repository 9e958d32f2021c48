// Where the reader was, what is read and what is solved; and the file that takes this along.

import { el, t } from "explorer/dom.js";
import * as store from "./store.js";

export const LANGUAGE = document.documentElement.lang.slice(0, 2);
/** The top of the site, in this language. */
export const HOME = new URL(LANGUAGE === "zh" ? "../zh/" : "..", import.meta.url).href;
const BOOK = ["read", "place", "chapter", "block"]; // see store.js

/** progress.json. numformer/browser/progress.py reads it. */
export function progressOf(folder) {
  const paths = store.paths().filter(([kind]) => BOOK.includes(kind));
  return {
    format: 1,
    title: store.read("title", folder.key) ?? "",
    begun: Object.keys(folder.files).filter((file) => file.endsWith(".py")),
    passed: Object.keys(folder.files).filter((file) => folder.hasPassed(file)),
    book: paths.map((path) => [path, store.read(...path)]),
  };
}

/** Into the chapter, where the reader left it. */
export const wayInto = (chapter) =>
  `${HOME}tutorials/${chapter}.html${store.read("place", chapter)?.match(/^[?#].*/) ?? ""}`;

/** In any of the reader's folders. */
function solvedNames() {
  const passed = store.paths().filter(([kind]) => kind === "passed");
  return new Set(passed.map(([, , file]) => file.replace(/^\d+_|\.py$/g, "")));
}

/** A link back to the latest chapter, or nothing. The build defines CHAPTERS, with their exercises. */
export function wayBack() {
  const chapter = store.read("chapter");
  if (!Object.hasOwn(CHAPTERS, chapter)) return null;
  const [chapters, solved] = [Object.keys(CHAPTERS), solvedNames()];
  const read = chapters.filter((each) => store.read("read", each) === "yes");
  const exercises = Object.values(CHAPTERS).flat();
  const sofar = t(
    "{0} of {1} chapters read, {2} of {3} exercises solved",
    read.length,
    chapters.length,
    exercises.filter((name) => solved.has(name)).length,
    exercises.length,
  );
  const label = t("Go on with chapter {0}", parseInt(chapter));
  return el("a.way-back", { href: wayInto(chapter) }, el("b", label), el("span", sofar));
}

/** On every link to an exercise, and on the lists of chapters. */
export function showMarks() {
  const solved = solvedNames();
  for (const old of document.querySelectorAll(".done")) old.remove();
  for (const link of document.querySelectorAll("article a[href*='#exercise=']")) {
    if (solved.has(link.hash.split("=")[1])) link.append(el("span.done", t("✓ solved")));
  }
  for (const link of document.querySelectorAll(".sidebar-tree a, .route ~ * td a")) {
    const chapter = link.pathname.match(/tutorials\/(\d[\w-]+)\.html$/)?.[1];
    if (!chapter) continue;
    const count = CHAPTERS[chapter].filter((name) => solved.has(name)).length;
    const marks = [
      store.read("read", chapter) === "yes" && t("✓ read"),
      count && t("{0} of {1} solved", count, CHAPTERS[chapter].length),
    ].filter((mark) => mark);
    if (marks.length) link.append(el("span.done", marks.join(" · ")));
  }
}

/** Now, when another tab has written, and when Back shows the page as it was left. */
export function keepShowing(show) {
  show();
  addEventListener("storage", show);
  addEventListener("pageshow", ({ persisted }) => persisted && show());
}
