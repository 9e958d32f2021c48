// The button for light and dark. The choice is kept where the book's theme keeps it.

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
