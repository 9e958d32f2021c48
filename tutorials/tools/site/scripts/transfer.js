// Work leaves the browser as a zip, and comes back as any files.

import { t } from "explorer/dom.js";
import { Folder } from "./folder.js";
import { say } from "./message.js";
import * as store from "./store.js";

const LARGEST_UPLOAD = 20e6;

/** It says what the zip holds, so that nobody hands in the wrong one unawares. */
export function download(folder, typed) {
  const { exercises, listing } = folder;
  const name = folder.isForHandingIn
    ? listing.student || typed || "numformer-work"
    : "my-own-practice";
  const passed = exercises.filter(({ file }) => folder.hasPassed(file));
  const holds = t(
    "{0}.zip holds “{1}”: {2} of {3} passed.",
    name,
    folder.title,
    passed.length,
    exercises.length,
  );
  const warning =
    listing.student &&
    typed !== listing.student &&
    t(
      "These exercises were dealt to {0}, so the zip has that name. If that is not your id, correct it, and press Deal my exercises.",
      listing.student,
    );
  say(warning ? `${holds}\n${warning}` : holds);
  folder.download(name);
}

/** Resolves to the folder that took the files, and its entries that are said to have passed. */
export async function upload(python, files, current) {
  if (files.reduce((sum, file) => sum + file.size, 0) > LARGEST_UPLOAD) {
    throw new Error(
      t("That is more than the limit of {0} MB. Upload only your code.", LARGEST_UPLOAD / 1e6),
    );
  }
  say(t("Reading your files…"));
  const eachFolder = (get) => Object.fromEntries(Folder.all().map((each) => [each.key, get(each)]));
  const { told } = await python.call("uploads.unpack", {
    uploads: Object.fromEntries(
      await Promise.all(files.map(async (file) => [file.name, await base64Of(file)])),
    ),
    folders: eachFolder(({ files }) => files),
    titles: eachFolder(({ key }) => store.read("title", key)),
    current: current.key,
  });
  const into = new Folder(told.folder);
  const differs = (here, brought) => here !== null && here !== brought;
  const replaced = new Set([
    ...told.work.filter((file) => differs(into.read(file), told.files[file])),
    ...told.book
      .filter(([path, code]) => path[0] === "block" && differs(store.read(...path), code))
      .map(([[, chapter]]) => t("Chapter {0}", parseInt(chapter))),
  ]);
  const question = t("This replaces your work here on {0}. Go on?", [...replaced].join(", "));
  if (replaced.size && !confirm(question)) return say(t("Nothing was changed."));

  const count = told.work.length;
  const taken = count
    ? count > 1
      ? t("Took {0} files of your work.", count)
      : t("Took 1 file of your work.")
    : t("It holds no work beyond the starters.");
  const opened =
    into.key !== current.key &&
    t("Its exercises are now open. Your other work is still here, in the menu above the list.");
  const book = told.book.length && t("Your place in the book, and your changes to it, came too.");
  say([taken, book, opened, ...told.notes].filter((line) => line).join("\n"));
  for (const [file, text] of Object.entries(told.files)) into.write(file, text);
  into.listing = told.listing;
  if (told.title && told.listing.isHandout) store.write(["title", into.key], told.title);
  for (const [path, text] of told.book) {
    // A place that this browser has is the later one, more often than not.
    if (path[0] === "block" || text === "yes" || store.read(...path) === null)
      store.write(path, text);
  }
  const claimed = into.exercises.filter(({ file }) => told.passed.includes(file));
  for (const { file } of claimed) into.setPassed(file, true);
  return { into, claimed };
}

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(t("{0} could not be read.", file.name)));
    reader.readAsDataURL(file);
  });
}
