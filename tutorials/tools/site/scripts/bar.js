// The two switches in the bar: the theme, and the language.

import { arrive, placeNow, sections } from "./place.js";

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

/** In the book, the reader's place. Other pages keep theirs in the address. */
function placeFor(link) {
  if (!sections.length) return location.search + location.hash;
  const around = link.closest("section");
  return around ? (around === sections[0] ? "" : `#${around.id}`) : placeNow();
}

for (const link of document.querySelectorAll("a.language")) {
  const page = link.href;
  // Before a click too, for a link that is opened in another tab.
  link.onpointerdown = link.onfocus = () => void (link.href = page + placeFor(link));
  link.onclick = () => {
    link.href = page + placeFor(link);
    history.replaceState(null, "", location.pathname + link.search + link.hash); // for Back
  };
}

arrive();
