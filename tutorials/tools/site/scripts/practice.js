// The exercises: a list, an editor, and the command line's own check.

import { address, byId, codeLines, el, fill, t } from "explorer/dom.js";
import { Editor, report, showResult, task, verdict, withCode } from "./editor.js";
import { Folder } from "./folder.js";
import { fetched, Python, say } from "./python.js";
import * as store from "./store.js";

const LARGEST_UPLOAD = 20e6;
const usual = await fetched("exercises.json");
const python = new Python("practice.warm_up");
const editor = new Editor(save, check);
const folderOf = (key) => new Folder(key, usual);
let folder = folderOf(Folder.keys().find((key) => key === store.read("folder")) ?? "");
let entry, checking;

/** As a handler: whatever goes wrong is said. */
const saying = (action) => (event) => action(event).catch((error) => say(error.message));

function open() {
  const { entries, listing } = folder;
  const wanted = address.read().exercise ?? store.read("exercise");
  entry = entries.find(({ name }) => name === wanted) ?? entries[0];
  const label = (key) => {
    const { student, isHandout } = folderOf(key).listing;
    return isHandout ? (store.read("title", key) ?? t("A class")) : student || t("My own practice");
  };
  fill(
    byId("folder"),
    Folder.keys().map((key) => el("option", { value: key }, label(key))),
  );
  Object.assign(byId("folder"), { value: folder.key, hidden: Folder.keys().length < 2 });
  byId("student").value = listing.student || (store.read("student") ?? "");
  byId("deal").hidden = !listing.isHandout;
  byId("deriving").hidden = listing.isHandout;
  document.querySelector(".bench").hidden = !entry;
  fill(byId("name"), entry?.name);
  const chapter = fill(byId("chapter"), t("Read chapter {0}", entry?.chapter));
  Object.assign(chapter, { hidden: !entry?.tutorial, href: `${entry?.tutorial || "index"}.html` });
  drawList();
  if (listing.needsId)
    say(t("Some of your exercises depend on your id. Type it above, and press Deal my exercises."));
  if (!entry) return;
  if (wanted === entry.name) store.write(["exercise"], wanted);
  editor.open(folder.read(entry.file) ?? entry.starter, entry.task);
  fill(byId("task"), entry.task && task(entry.task));
  fill(byId("ours"));
  byId("hint").hidden = !entry.hints.length;
  byId("solution").hidden = !entry.hasSolution;
  byId("check").hidden = Boolean(entry.isOther) && !checking;
  byId("reset").textContent = entry.isOther ? t("Remove this file") : t("Start again");
  showResult(!entry.isOther && el("p.absent", t("Write your code, and press Check.")));
  drawHints(0);
}

function drawList() {
  let group;
  const { entries } = folder;
  const links = entries.flatMap(({ name, file, chapter, tutorial, points, isOther }) => {
    const heading = isOther
      ? t("Your other files")
      : /^derive_\d/.test(name)
        ? t("Layers to derive")
        : tutorial
          ? t("Chapter {0}", chapter)
          : t("More");
    const [mark, meaning] = folder.hasPassed(file) ? ["✓", t("passed")] : ["•", t("begun")];
    const state =
      !isOther &&
      folder.read(file) !== null &&
      el("span", { title: meaning, "aria-label": meaning }, mark);
    const href = `#${new URLSearchParams({ exercise: name })}`;
    const link = el(
      "a",
      { href, "aria-current": name === entry.name && "page" },
      el("span", name, points != null && ` (${points})`),
      state,
    );
    return [heading !== group && el("h2", (group = heading)), link];
  });
  fill(byId("exercises"), links);
  const exercises = entries.filter(({ isOther }) => !isOther);
  const passed = exercises.filter(({ file }) => folder.hasPassed(file));
  fill(
    byId("count"),
    t("Exercises"),
    " ",
    el("span.aside", t("{0} of {1} ✓", passed.length, exercises.length)),
  );
}

function save(text) {
  const state = () => `${folder.hasPassed(entry.file)} ${folder.read(entry.file) === null}`;
  const before = state();
  folder.write(entry.file, text === entry.starter ? null : text);
  if (state() !== before) drawList();
}

async function check() {
  if (checking || entry.isOther) return;
  const [checked, { name, file }, files, ended] = [folder, entry, folder.files, {}];
  const isEdited = () => checked.read(file) !== (files[file] ?? null);
  const show = (...contents) =>
    checked.key === folder.key && name === entry.name && showResult(contents, isEdited());
  const turn = (checking = {});
  byId("check").textContent = t("Stop");
  show(el("p.absent", python.state === "loading" ? t("Waiting for Python…") : t("Checking…")));
  try {
    let answer;
    while (!answer) {
      // If the code had to be ended, a new Python marks the notes that it left.
      answer = await python.call("practice.check", { files, name, ended }, turn).catch((error) => {
        if (!error.job || error.why === "stopped") throw error;
        ended[error.job.name] = { lines: error.job.lines, late: error.why === "late" };
        show(el("p.absent", t("{0} Marking what ran before that…", error.message)));
      });
    }
    const { passed, status, points, text } = answer.told;
    if (!isEdited()) checked.setPassed(file, passed);
    const { exercises } = checked.listing;
    const next = passed && exercises[exercises.findIndex((each) => each.name === name) + 1];
    const said = status
      .split(", ")
      .map((part) => t(part))
      .join(t(", "));
    show(
      verdict(passed, points ? t("{0} ({1} points)", said, points) : said),
      text && report(text),
      next && el("p", t("Next: "), el("a", { href: `#exercise=${next.name}` }, next.name)),
    );
    drawList();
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
}

async function upload(chosen) {
  if (chosen.reduce((sum, file) => sum + file.size, 0) > LARGEST_UPLOAD) {
    throw new Error(
      t("That is more than the limit of {0} MB. Upload only your code.", LARGEST_UPLOAD / 1e6),
    );
  }
  say(t("Reading your files…"));
  const uploads = Object.fromEntries(
    await Promise.all(chosen.map(async (file) => [file.name, await base64Of(file)])),
  );
  const folders = Object.fromEntries(Folder.keys().map((key) => [key, folderOf(key).files]));
  const { told } = await python.call("uploads.unpack", { uploads, folders, current: folder.key });
  const into = folderOf(told.folder);
  const replaced = told.work.filter((file) => ![null, told.files[file]].includes(into.read(file)));
  if (
    replaced.length &&
    !confirm(t("This replaces your work here on {0}. Go on?", replaced.join(", ")))
  ) {
    return say(t("Nothing was changed."));
  }
  const count = told.work.length;
  const taken = count
    ? count > 1
      ? t("Took {0} files of your work.", count)
      : t("Took 1 file of your work.")
    : t("It holds no work beyond the starters.");
  const opened =
    into.key !== folder.key &&
    t("Its exercises are now open. Your other work is still here, in the menu above the list.");
  say([taken, opened, ...told.notes].filter((line) => line).join("\n"));
  for (const [file, text] of Object.entries(told.files)) into.write(file, text);
  into.listing = told.listing;
  if (told.title) store.write(["title", into.key], told.title);
  choose(into.key);
}

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(t("{0} could not be read.", file.name)));
    reader.readAsDataURL(file);
  });
}

function choose(key) {
  folder = folderOf(key);
  store.write(["folder"], key);
  open();
  address.write({ exercise: entry?.name });
}

/** The book may link to an exercise that the class has not set. */
function followLink() {
  const has = (each) => each.entries.some(({ name }) => name === address.read().exercise);
  if (!has(folder) && has(folderOf(""))) folder = folderOf("");
  byId("listed").open = !isNarrow.matches;
  open();
}

async function relist(call, given) {
  const listed = folder;
  listed.listing = (await python.call(`practice.${call}`, { files: listed.files, ...given })).told;
  return listed.listing;
}

byId("check").onclick = () => (checking ? python.stop(checking) : check());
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
byId("download").onclick = () => {
  const [typed, { student }] = [byId("student").value.trim(), folder.listing];
  if (student && typed !== student) {
    say(
      t(
        "These exercises were dealt to {0}, so the zip has that name. If that is not your id, correct it, and press Deal my exercises.",
        student,
      ),
    );
  }
  folder.download(student || typed || "numformer-work");
};
byId("upload").onclick = () => byId("chosen").click();
byId("chosen").onchange = saying(async ({ target }) => {
  const chosen = [...target.files];
  target.value = "";
  await upload(chosen);
});
byId("student").oninput = ({ target }) => store.write(["student"], target.value);
byId("dealing").onsubmit = saying(async (event) => {
  event.preventDefault();
  if (!folder.listing.isHandout) return;
  await relist("deal", { student: byId("student").value });
  say();
  open();
});
for (const each of document.querySelectorAll("[data-grade]")) {
  each.onclick = saying(async () => {
    const { exercises } = await relist("derive", { grade: +each.dataset.grade });
    location.hash = `exercise=${exercises.at(-1).name}`;
  });
}
byId("folder").onchange = ({ target }) => (say(), choose(target.value));
const isNarrow = matchMedia("(max-width: 1300px)");
addEventListener("hashchange", () => {
  followLink();
  scrollTo(0, 0);
});
addEventListener("storage", () => {
  // Another tab has written. If to this very file, typing here would undo that.
  if (entry && (folder.read(entry.file) ?? entry.starter) !== editor.text) open();
  else drawList();
});
followLink();
if (folder.read("exercises.json") !== null) {
  // The list that was kept may be an older site's.
  relist("listing").then(drawList, (error) => python.state === "failed" || say(error.message));
}
