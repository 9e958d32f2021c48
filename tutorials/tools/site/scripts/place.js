// A place in a page of the book: a section, and the share of it that is read.

const READING_LINE = 130; // pixels from the top of the window
const topOf = (element) => element.getBoundingClientRect().top;
// A section has the same id in both languages, unless only the Chinese has it.
export const sections = [...document.querySelectorAll("article section:not([id^=zh-])")];

/** The length of a section, without those inside it. */
function lengthOf(section) {
  const next = sections[sections.indexOf(section) + 1];
  return next ? topOf(next) - topOf(section) : section.offsetHeight;
}

/** The end of an address that leads here, such as "?read=0.25#backward". */
export function placeNow() {
  const section = sections.findLast((each) => topOf(each) <= READING_LINE);
  if (!section) return "";
  const share = Math.min(1, -topOf(section) / lengthOf(section));
  return `${share > 0.02 ? `?read=${share.toFixed(2)}` : ""}#${section.id}`;
}

/** If the address is such a place, go there once the pictures have their room. */
export function arrive() {
  const read = new URLSearchParams(location.search).get("read");
  const section = sections.find(({ id }) => `#${id}` === location.hash);
  if (!read || !section) return;
  history.replaceState(null, "", location.pathname + location.hash);
  addEventListener("load", () => {
    const top = scrollY + topOf(section) + read * lengthOf(section);
    scrollTo({ top, behavior: "instant" });
  });
}
