// Whatever is too wide for the screen says so: a phone shows no scroll bar. See base.css.

import { t } from "./dom.js";

const SCROLLERS = "pre, .maps, .heads, .table-wrapper, .formula-row, .cm-scroller";
let isDue = false;

function markCuts() {
  isDue = false;
  const rooms = [...document.querySelectorAll(SCROLLERS)].map((each) => [
    each,
    each.scrollWidth - each.clientWidth,
    each.scrollLeft,
  ]);
  for (const [scroller, beyond, scrolled] of rooms) {
    if (beyond > 1) scroller.dataset.cut = t("Scroll sideways for the rest →");
    else delete scroller.dataset.cut;
    scroller.toggleAttribute("data-more", beyond - scrolled > 1);
  }
}

function markCutsSoon() {
  if (!isDue) requestAnimationFrame(markCuts);
  isDue = true;
}

const changes = { childList: true, subtree: true, attributeFilter: ["open", "hidden"] };
new MutationObserver(markCutsSoon).observe(document.body, changes);
addEventListener("resize", markCutsSoon);
addEventListener("scroll", ({ target }) => target !== document && markCutsSoon(), true);
document.fonts.addEventListener("loadingdone", markCutsSoon);
markCuts();
