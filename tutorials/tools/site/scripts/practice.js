// The exercises: a list, an editor, and the command line's own check.

import "explorer/cuts.js";
import { address, button, byId, codeLines, el, fill, t } from "explorer/dom.js";
import { Editor } from "./editor.js";
import { Folder } from "./folder.js";
import { fetched, say } from "./message.js";
import { wayInto } from "./progress.js";
import { Python } from "./python.js";
import {
  markResultStale,
  onSingleClick,
  report,
  showResult,
  task,
  verdict,
  withCode,
} from "./reports.js";
import * as store from "./store.js";
import { download, upload } from "./transfer.js";

Folder.usual = await fetched("exercises.json");
const python = new Python("practice.warm_up");
const editor = new Editor(byId("editor"), save, check);
const own = new Folder("");
// The list and the download are always those of `chosen`, which only the menu or an upload changes.
// A link to an exercise that it lacks opens that one in the reader's own `folder`.
let chosen = new Folder(Folder.keys().find((key) => key === store.read("folder")) ?? "");
let folder, entry, checking;

/** As a handler: whatever goes wrong is said. */
const saying = (action) => (event) => action(event).catch((error) => say(error.message));

function open() {
  const linked = address.read().exercise;
  folder = !chosen.entryNamed(linked) && own.entryNamed(linked) ? own : chosen;
  entry = folder.entryNamed(linked ?? store.read("exercise")) ?? folder.entries[0];
  drawFolder();
  drawList();
  document.querySelector(".bench").hidden = !entry;
  fill(byId("name"), entry?.name);
  fill(byId("chapter"), entry && chapterLink());
  drawWhose();
  if (!entry) return;
  if (linked === entry.name) store.write(["exercise"], linked);
  editor.open(folder.read(entry.file) ?? entry.starter, entry.task);
  fill(byId("task"), entry.task && task(entry.task));
  fill(byId("ours"));
  byId("hint").hidden = !entry.hints.length;
  byId("solution").hidden = !entry.hasSolution;
  byId("check").hidden = Boolean(entry.isOther) && !checking;
  byId("reset").textContent = entry.isOther ? t("Remove this file") : t("Start again");
  const begin = !entry.isOther && el("p.absent", t("Write your code, and press Check."));
  showResult(folder.hasPassed(entry.file) ? verdict(true, t("passed")) : begin);
  drawHints(0);
}

function drawFolder() {
  const [{ listing }, folders] = [chosen, Folder.all()];
  const option = ({ key, title, exercises }) => {
    const isOneOfTwo = folders.filter((other) => other.title === title).length > 1;
    const names = exercises.map(({ name }) => name).join(", ");
    return el("option", { value: key }, isOneOfTwo ? `${title} (${names})` : title);
  };
  fill(byId("folder"), folders.map(option));
  Object.assign(byId("folder"), { value: chosen.key, hidden: folders.length < 2 });
  byId("student").value = listing.student || (store.read("student") ?? "");
  byId("dealing").hidden = !chosen.isForHandingIn;
  byId("deal").hidden = !listing.isHandout;
  byId("deriving").hidden = listing.isHandout;
  if (listing.needsId)
    say(t("Some of your exercises depend on your id. Type it above, and press Deal my exercises."));
}

/** Work in the wrong folder would not be handed in, so say where this one goes. */
function drawWhose() {
  const setters = Folder.all().filter(
    (each) => each.key !== folder.key && each.listing.isHandout && each.entryNamed(entry?.name),
  );
  const isAside = folder !== chosen;
  const said = isAside
    ? t("This exercise is not part of “{0}”. It is kept in your own practice.", chosen.title)
    : t("This is your own practice, which is not handed in.");
  const ways = setters.map(({ key, title }) =>
    button("", t("Do it for “{0}”", title), () => (say(), choose(key))),
  );
  fill(byId("whose"), said, ways).hidden = !isAside && (chosen.listing.isHandout || !ways.length);
}

function chapterLink() {
  if (!entry.tutorial) return null;
  const chapter = entry.tutorial.split("/").pop();
  const label = store.read("place", chapter)
    ? t("Back to chapter {0}", entry.chapter)
    : t("Read chapter {0}", entry.chapter);
  return el("a", { href: wayInto(chapter) }, label);
}

function drawList() {
  let group;
  const { entries } = chosen;
  const links = entries.flatMap(({ name, file, chapter, tutorial, points, isOther }) => {
    const heading = isOther
      ? t("Your other files")
      : /^derive_\d/.test(name)
        ? t("Layers to derive")
        : tutorial
          ? t("Chapter {0}", chapter)
          : t("More");
    const [mark, meaning] = chosen.hasPassed(file) ? ["✓", t("passed")] : ["•", t("begun")];
    const state =
      !isOther &&
      chosen.read(file) !== null &&
      el("span", { title: meaning, "aria-label": meaning }, mark);
    const href = `#${new URLSearchParams({ exercise: name })}`;
    const link = el(
      "a",
      { href, "aria-current": name === entry?.name && "page" },
      el("span", name, points != null && ` (${points})`),
      state,
    );
    return [heading !== group && el("h2", (group = heading)), link];
  });
  fill(byId("exercises"), links);
  const exercises = entries.filter(({ isOther }) => !isOther);
  const passed = exercises.filter(({ file }) => chosen.hasPassed(file));
  fill(
    byId("count"),
    t("Exercises"),
    " ",
    el("span.aside", t("{0} of {1} ✓", passed.length, exercises.length)),
  );
}

function save(text) {
  markResultStale();
  folder.write(entry.file, text === entry.starter ? null : text);
  drawList();
}

/** Python's verdict. It also sets the tick, unless a file was edited meanwhile. */
async function marked(checked, { name, file }, turn, onEnded = () => {}) {
  const [files, ended] = [checked.files, {}];
  let answer;
  while (!answer) {
    // If the code had to be ended, a new Python marks the notes that it left.
    answer = await python.call("practice.check", { files, name, ended }, turn).catch((error) => {
      if (!error.job || error.why === "stopped") throw error;
      ended[error.job.name] = { lines: error.job.lines, late: error.why === "late" };
      onEnded(error.message);
    });
  }
  const isUnchanged = checked
    .usedBy(file)
    .every((each) => checked.read(each) === (files[each] ?? null));
  if (isUnchanged) checked.setPassed(file, answer.told.passed);
  drawList();
  return answer.told;
}

async function check() {
  if (checking || entry.isOther) return;
  const [checked, { name, file }] = [folder, entry];
  const before = checked.read(file);
  const show = (...contents) =>
    checked.key === folder.key &&
    name === entry.name &&
    showResult(contents, checked.read(file) !== before);
  checking = {};
  byId("check").textContent = t("Stop");
  show(el("p.absent", python.state === "loading" ? t("Waiting for Python…") : t("Checking…")));
  try {
    const onEnded = (why) => show(el("p.absent", t("{0} Marking what ran before that…", why)));
    const { passed, status, points, text } = await marked(checked, entry, checking, onEnded);
    const { exercises } = checked;
    const next = exercises[exercises.findIndex((each) => each.name === name) + 1];
    const said = status
      .split(", ")
      .map((part) => t(part))
      .join(t(", "));
    show(
      verdict(passed, points ? t("{0} ({1} points)", said, points) : said),
      text && report(text),
      passed &&
        el(
          "p.onward",
          chapterLink(),
          next && el("a", { href: `#exercise=${next.name}` }, t("Next: {0}", next.name)),
        ),
    );
    // On a phone, the result is below the editor and its buttons.
    if (byId("result").getBoundingClientRect().top > innerHeight - 150) {
      byId("check").scrollIntoView({ block: "center" });
    }
  } catch (error) {
    show(el("p.notice", error.message));
  }
  checking = null;
  byId("check").textContent = t("Check");
}

function drawHints(count) {
  const hints = entry.hints
    .slice(0, count)
    .map(([title, text], index) => [
      el("h3", `${index + 1}. ${t(title)}`),
      el("p", withCode(text)),
    ]);
  fill(byId("help"), hints);
  byId("hint").textContent =
    count && count < entry.hints.length ? t("Hint {0}", count + 1) : t("Hint");
  byId("hint").ariaDisabled = count >= entry.hints.length;
  byId("hint").onclick = () => drawHints(Math.min(count + 1, entry.hints.length));
  byId("help").lastChild?.scrollIntoView({ block: "nearest" });
}

function choose(key) {
  chosen = new Folder(key);
  store.write(["folder"], key);
  if (!chosen.entryNamed(address.read().exercise)) address.write({ exercise: "" });
  open();
  address.write({ exercise: entry?.name });
}

function followLink() {
  byId("listed").open = !isNarrow.matches;
  open();
  const grade = address.read().derive?.match(/^[123]$/);
  address.write({ derive: "" });
  if (grade) saying(() => derive(+grade))();
}

async function relist(listed, call, given) {
  listed.listing = (await python.call(`practice.${call}`, { files: listed.files, ...given })).told;
}

async function derive(grade) {
  const into = chosen.listing.isHandout ? own : chosen;
  say(t("Making up a layer…"));
  await relist(into, "derive", { grade });
  say();
  location.hash = `exercise=${into.exercises.at(-1).name}`;
}

onSingleClick(byId("check"), () => (checking ? python.stop(checking) : check()));
byId("solution").onclick = saying(async () => {
  const { name } = entry;
  const { told } = await python.call("practice.solution", { files: folder.files, name });
  if (name !== entry.name) return;
  fill(byId("ours"), el("figure.source", el("figcaption", t("Our solution")), codeLines(told)));
  byId("ours").scrollIntoView();
});
byId("reset").onclick = () => {
  if (folder.read(entry.file) === null || !confirm(t("Throw away your {0}?", entry.file))) return;
  if (!entry.isOther) return void (editor.text = entry.starter);
  folder.write(entry.file, null);
  open();
};
byId("download").onclick = () => download(chosen, byId("student").value.trim());
byId("upload").onclick = () => byId("chosen").click();
byId("chosen").onchange = saying(async ({ target }) => {
  const files = [...target.files];
  target.value = "";
  const { into, claimed } = (await upload(python, files, chosen)) ?? {};
  if (!into) return;
  choose(into.key);
  // The zip says that these had passed, but they may have been edited since.
  for (const each of claimed) {
    const { passed } = await marked(into, each, {});
    if (!passed && each.name === entry?.name) markResultStale();
  }
});
byId("student").oninput = ({ target }) => store.write(["student"], target.value);
byId("dealing").onsubmit = saying(async (event) => {
  event.preventDefault();
  if (!chosen.listing.isHandout) return;
  await relist(chosen, "deal", { student: byId("student").value });
  say();
  open();
});
for (const each of document.querySelectorAll("[data-grade]")) {
  each.onclick = saying(() => derive(+each.dataset.grade));
}
byId("folder").onchange = ({ target }) => (say(), choose(target.value));
const isNarrow = matchMedia("(max-width: 1300px)");
addEventListener("hashchange", () => {
  followLink();
  scrollTo(0, 0);
});
/** Another page has written, or Python has listed afresh. Typing on in old text would undo that. */
function catchUp() {
  const now = folder.entryNamed(entry?.name);
  const isSame =
    now?.task === entry?.task && (!now || (folder.read(now.file) ?? now.starter) === editor.text);
  if (isSame) drawList();
  else open();
}
addEventListener("storage", catchUp);
addEventListener("pageshow", ({ persisted }) => persisted && catchUp());
followLink();
// A list that was kept may be an older site's.
for (const kept of Folder.all().filter((each) => each.read("exercises.json") !== null)) {
  relist(kept, "listing").then(catchUp, (error) => python.state === "failed" || say(error.message));
}
