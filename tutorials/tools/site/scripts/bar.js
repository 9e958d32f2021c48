// The two switches in the bar: the theme, and the language.

// The theme is kept where the book's own theme keeps it.
document.getElementById("theme").onclick = () => {
  const { theme } = document.body.dataset;
  const isDark =
    theme === "dark" || (theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
  document.body.dataset.theme = isDark ? "light" : "dark";
  try {
    localStorage.setItem("theme", document.body.dataset.theme);
  } catch {
    // Storage is turned off, so the choice holds for this page alone.
  }
};

const READING_LINE = 100; // pixels from the top of the window
const topOf = (element) => element.getBoundingClientRect().top;
// A section has the same id in both languages, unless only the Chinese has it.
const sections = [...document.querySelectorAll("article section:not([id^=zh-])")];

/** The length of a section, without those inside it. */
function lengthOf(section) {
  const next = sections[sections.indexOf(section) + 1];
  return next ? topOf(next) - topOf(section) : section.offsetHeight;
}

/** In the book, the section and the share of it that is read. Other pages keep theirs after the #. */
function placeFor(link) {
  if (!sections.length) return { search: location.search, hash: location.hash };
  const around = link.closest("section");
  const section = around ?? sections.findLast((each) => topOf(each) <= READING_LINE);
  if (!section || (around && around === sections[0])) return { search: "", hash: "" };
  const share = Math.min(1, -topOf(section) / lengthOf(section));
  return { search: !around && share > 0.02 ? `read=${share.toFixed(2)}` : "", hash: section.id };
}

for (const link of document.querySelectorAll("a.language")) {
  // Before a click too, for a link that is opened in another tab.
  link.onpointerdown = link.onfocus = () => void Object.assign(link, placeFor(link));
  link.onclick = () => {
    Object.assign(link, placeFor(link));
    history.replaceState(null, "", location.pathname + link.search + link.hash); // for Back
  };
}

const read = new URLSearchParams(location.search).get("read");
const arrived = sections.find(({ id }) => `#${id}` === location.hash);
if (read && arrived) {
  history.replaceState(null, "", location.pathname + location.hash);
  addEventListener("load", () => {
    const top = scrollY + topOf(arrived) + read * lengthOf(arrived);
    scrollTo({ top, behavior: "instant" });
  });
}
