// A page of the book or of the manual. Reading it loads neither the editor nor Python.

import "explorer/cuts.js";
import { button, byId, el, fill, t } from "explorer/dom.js";
import { copyButton, makeCells } from "./cells.js";
import { placeNow } from "./place.js";
import { keepShowing, showMarks, wayBack, wayInto } from "./progress.js";
import * as store from "./store.js";

const article = document.querySelector("article");
const chapter = article.querySelector("[data-chapter]")?.dataset.chapter;

/** The build writes this address into the install commands, unless it was told the real one. */
function fillInAddress() {
  const texts = document.createTreeWalker(article, NodeFilter.SHOW_TEXT);
  const site = new URL("..", import.meta.url).href;
  while (texts.nextNode()) {
    const { currentNode: text } = texts;
    if (text.data.includes(SOME_SITE)) text.data = text.data.replaceAll(SOME_SITE, site);
  }
}

function enlarge(picture) {
  const close = button(".close", t("Close"), () => {});
  const large = el("img", { src: picture.src, alt: picture.alt });
  const dialog = el("dialog.enlarged", close, el("div.maps", large));
  Object.assign(dialog, { onclick: () => dialog.close(), onclose: () => dialog.remove() });
  document.body.appendChild(dialog).showModal();
}

/** A search leads to a passage, which may be folded away, and names the words that it found. */
function showPassage() {
  const passage = document.querySelector("article :target");
  const words = new URLSearchParams(location.search).get("found");
  if (!passage || !words) return;
  passage.closest("details")?.setAttribute("open", "");
  const range = rangeOf(words, passage);
  if (range) CSS.highlights?.set("found", new Highlight(range));
  const [at, whole] = [range ?? passage, passage].map((each) => each.getBoundingClientRect());
  const top = Math.max(whole.top, at.top - innerHeight / 3); // a long listing may not fit
  scrollBy({ top: top - 130, behavior: "instant" });
  range?.startContainer.parentElement.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function rangeOf(words, passage) {
  const texts = document.createTreeWalker(passage, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const start = texts.currentNode.data.replaceAll("\n", " ").indexOf(words);
    if (start < 0 || texts.currentNode.parentElement.closest(".katex")) continue;
    const range = new Range();
    range.setStart(texts.currentNode, start);
    range.setEnd(texts.currentNode, start + words.length);
    return range;
  }
}

/** The chapter counts as read once its exercises are reached, unless the reader says otherwise. */
function followReading() {
  const isRead = el("input", { type: "checkbox", id: "is-read" });
  const setRead = (answer) => (store.write(["read", chapter], answer, false), show());
  const show = () => ((isRead.checked = store.read("read", chapter) === "yes"), showMarks());
  isRead.onchange = () => setRead(isRead.checked ? "yes" : "no");
  const heading = article.querySelector("#exercises > h2");
  heading.after(el("label.is-read", isRead, t("I have read this chapter")));
  keepShowing(show);

  if (store.read("place", chapter) && !location.hash) {
    const back = el("a", { href: wayInto(chapter) }, t("Go to where you were"));
    article.querySelector(".downloads").prepend(back, " · ");
  }
  const notePlace = () => {
    if (scrollY > innerHeight / 2) store.write(["place", chapter], placeNow(), false);
    store.write(["chapter"], chapter, false);
    const { top } = heading.getBoundingClientRect();
    if (top < innerHeight && !store.read("read", chapter)) setRead("yes");
  };
  let timer;
  addEventListener("scroll", () => (clearTimeout(timer), (timer = setTimeout(notePlace, 200))));
  article.addEventListener("click", notePlace); // which may be on a link that leads away
}

fillInAddress();
const isOneFile = article.querySelector(".side-by-side"); // which is downloaded whole
for (const code of article.querySelectorAll("div:not(.highlight-output) > div.highlight")) {
  if (!code.closest(".cell") && !isOneFile)
    code.parentElement.after(
      el(
        "div.tools",
        copyButton(() => code.textContent),
      ),
    );
}
for (const picture of article.querySelectorAll("img")) {
  const opener = button(".picture", "", () => enlarge(picture), { title: t("Enlarge") });
  picture.replaceWith(opener);
  opener.append(picture);
}
if (chapter) {
  makeCells(chapter);
  followReading();
} else keepShowing(showMarks);
if (byId("way-back")) keepShowing(() => fill(byId("way-back"), wayBack()));
document.querySelector(".toc-drawer").onclick = ({ target }) => {
  if (target.closest("a")) byId("__toc").checked = false;
};
addEventListener("load", showPassage);
