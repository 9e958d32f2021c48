// The task above an editor, and the reports that stand beside it.

import { byId, el, fill, t } from "explorer/dom.js";

const FILLED_TO = 86; // characters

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

/** A task's paragraphs and lists flow. All else that is indented keeps its columns. */
export function task(text) {
  const indented = (part) => {
    const [before, ...items] = part.split(/^ {2}(?:-|\d\.) /m);
    if (before) return el("pre", { tabindex: 0 }, part.replace(/^ {1,4}/gm, ""));
    const flowing = items.map((item) => el("li", withCode(item.replace(/\n +/g, "\n"))));
    return el(part.startsWith("  -") ? "ul" : "ol", flowing);
  };
  const prose = (part) => part.split("\n\n").map((each) => each.trim() && el("p", withCode(each)));
  return text.split(/((?:^ .*\n?)+)/m).map((part, at) => (at % 2 ? indented(part) : prose(part)));
}

/** A line break would show as a space, which Chinese does not have between its characters. */
export const withCode = (text) =>
  text
    .replace(/(?<=[^\0-~])\n(?=[^\0-~])|(?<=[，。；：])\n/g, "")
    .split("`")
    .map((part, at) => (at % 2 ? el("code", part) : part));

/** A result `isStale` if the code has been edited since it was checked. */
export function showResult(contents, isStale) {
  fill(byId("result"), contents).classList.toggle("stale", Boolean(isStale));
  byId("result").dataset.stale = t("You have edited the code since this check.");
}

export const markResultStale = () => byId("result").classList.add("stale");

export function verdict(passed, text) {
  return el(passed ? "h2.passed" : "h2.spoiled", `${passed ? "✓" : "✕"} ${text}`);
}

/** One button checks and stops. The second half of a double click must do neither. */
export function onSingleClick(button, action) {
  button.onclick = ({ detail }) => void (detail > 1 || action());
}
