// Bundles the scripts and styles. Standard input has more options for esbuild, as JSON.

const given = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const scripts = (...names) => names.map((name) => `scripts/${name}.js`);
const build = (options) =>
  require("esbuild").buildSync({
    entryNames: "[name]",
    assetNames: "fonts/[name]",
    loader: { ".woff2": "file" },
    external: ["*.woff", "*.ttf"], // KaTeX's fallbacks, for browsers that are long gone
    bundle: true,
    minify: true,
    format: "esm",
    logLevel: "warning",
    ...options,
    ...given,
  });

// The pages share their parts, and a chapter fetches the editor only when it needs it.
const pages = scripts("index", "book", "search", "explorer", "practice", "checker");
build({ entryPoints: pages, splitting: true });
build({ entryPoints: scripts("bar", "slides"), format: "iife" });
build({
  entryPoints: [...scripts("worker"), "styles/app.css", "styles/book.css", "styles/slides.css"],
});
