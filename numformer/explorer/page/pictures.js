// The arrays of a stop, each beside its gradient; and how far the gradient reaches.

import { button, el, exactly, formula, roughly, t, tokenName } from "./dom.js";
import { heatmap, legend } from "./heatmap.js";
import { fullTitle, stagesOf, verdictOn } from "./tree.js";

const KINDS = { value: t("value"), gradient: t("gradient"), right: t("should be") };
const WHY_NONE = {
  probabilities: t("Backward goes straight to the logits, and needs no gradient for these."),
  hide: t("1 means hidden. A mask has no gradient."),
};

export function labelsOf(walk, key) {
  const tokens = walk.labels[key];
  const marksWords = tokens.some((token) => /^ \S/.test(token)); // not BERT's, characters or labels
  const earlier = key === "wanted" ? walk.labels[lastInput(walk)] : ["", ...tokens];
  const isInOrder = key === "wanted" || key.startsWith("tokens");
  return tokens.map((token, i) =>
    tokenName(token, marksWords && (!isInOrder || /\S$/.test(earlier[i]))),
  );
}

const lastInput = (walk) => (walk.labels["tokens 1"] ? "tokens 1" : "tokens 0");

/** `head` counts from 1, and 0 shows all the heads at once. */
export function arrayCard(walk, picture, symbol, head, showHead) {
  const [heads, height, width] = picture.size;
  const shown = heads > 1 && !head ? [...Array(heads).keys()] : [Math.min(head || 1, heads) - 1];
  const rows = picture.rows && labelsOf(walk, picture.rows);
  const columns = picture.columns && labelsOf(walk, picture.columns);
  const kinds = Object.keys(KINDS).filter((kind) => picture[kind]);
  const start = (kind, h) => picture[kind].start + h * height * width;
  const cursors = shown.map(() => []);

  function describe(h, row, column) {
    const isWeight = picture.role === "weight";
    const where = [
      heads > 1 && t("head {0}", h + 1),
      rows ? rows[row] : height > 1 && t("row {0}", row),
      columns ? columns[column] : isWeight ? t("column {0}", column) : t("feature {0}", column),
    ];
    const read = (kind) => exactly(walk.numbers[start(kind, h) + row * width + column]);
    const heading = `${picture.name}: ${where.filter((part) => part).join(", ")}`;
    return [heading, ...kinds.map((kind) => [KINDS[kind], read(kind)])];
  }

  function figure(kind) {
    const scale = { ...picture[kind], root: kind !== "value" };
    if (picture.isRounding && kind === "gradient")
      Object.assign(scale, { peak: 0, note: t("zero, but for rounding") });
    else if (picture.right && kind !== "value") {
      scale.peak = Math.max(picture.right.peak, picture.gradient?.peak ?? 0); // to be compared
    }
    const maps = shown.map((h, index) => {
      const map = heatmap({
        ...scale,
        name: t("{0} of {1}", KINDS[kind], picture.name),
        numbers: walk.numbers.subarray(start(kind, h)),
        rows: rows ? withWanted(walk, picture.rows, rows) : height,
        columns: columns || width,
        describe: (row, column) => describe(h, row, column),
        twins: cursors[index],
      });
      if (shown.length === 1) return map;
      return el(
        "div.one-head",
        button(".link", t("Head {0}", h + 1), () => showHead(h + 1)),
        map,
      );
    });
    const letter = symbol && formula(kind === "value" ? symbol : `~${symbol}`);
    const isSpoiled = kind === "gradient" && picture.verdict;
    const verdict = isSpoiled && el("b.spoiled", `✕ ${verdictOn(picture)}`);
    const caption = el("figcaption", el("span", letter, " ", KINDS[kind], verdict), legend(scale));
    return el(`figure.${kind}`, caption, el(shown.length > 1 ? "div.heads" : "div.maps", maps));
  }

  const isLost = picture.verdict && !picture.gradient;
  const none =
    picture.role === "weight"
      ? t("Frozen: it has no gradient.")
      : (WHY_NONE[picture.name] ?? t("It has no gradient."));
  const absent = isLost
    ? el("b.spoiled", "✕ ", t("The gradient is {0}.", verdictOn(picture)))
    : none;
  return el(
    "section.array",
    { "data-array": picture.name },
    el(
      "h3",
      el("code", picture.name),
      el("span.shape", `(${picture.shape.join(", ")}${picture.shape.length === 1 ? "," : ""})`),
      el("span.aside", remarksOn(picture, heads > 1 && head && shown[0] + 1)),
    ),
    el(
      "div.pair",
      figure("value"),
      picture.gradient ? figure("gradient") : el("p.absent", absent),
      picture.right && figure("right"),
    ),
  );
}

function remarksOn({ role, name, size, whole, rows, columns, isTied }, head) {
  const part = (axis, say) =>
    size[axis] < whole[axis] && say([size[axis], whole[axis].toLocaleString("en")]);
  return [
    { input: name !== "input" && t("input"), weight: t("learned") }[role],
    isTied && t("tied: its gradient is the sum from all the layers that share it"),
    head && t("head {0}", head),
    part(0, (n) => t("the first {0} of {1} heads", ...n)),
    part(1, (n) => (rows ? t("{0} of {1} rows", ...n) : t("the first {0} of {1} rows", ...n))),
    part(2, (n) =>
      columns ? t("{0} of {1} columns", ...n) : t("the first {0} of {1} columns", ...n),
    ),
  ]
    .filter((remark) => remark)
    .join(" · ");
}

/** A row of the last input reads one token, and is asked for another. */
function withWanted(walk, key, rows) {
  if (key !== lastInput(walk)) return rows;
  const wanted = labelsOf(walk, "wanted");
  return rows.map((row, i) => [row, walk.labels.wanted[i] && el("small", ` → ${wanted[i]}`)]);
}

export function idsCard(walk, { name, ids, labels }) {
  const tokens = labelsOf(walk, labels);
  return el(
    "section.array",
    el(
      "h3",
      el("code", name),
      el("span.shape", `(1, ${ids.length})`),
      el("span.aside", t("input")),
    ),
    el(
      "div.ids",
      ids.map((id, i) => el("span", tokens[i], el("small", `${id}`))),
    ),
  );
}

/** For each token, the length of the gradient that comes into each stage of its side. */
export function reachCard(walk) {
  const figures = [0, 1].map((lane) => {
    const isShown = (stop) => stop.lane === lane && stop.byToken && !stop.name.endsWith("output");
    const stages = stagesOf(walk.root).filter(isShown);
    if (!stages.length) return null;
    const numbers = stages.flatMap((stop) => stop.byToken.map((length) => length ?? NaN));
    const columns = labelsOf(walk, `tokens ${lane}`);
    const scale = { peak: Math.max(0, ...numbers.filter(Number.isFinite)), root: true };
    const name = walk.labels["tokens 1"]
      ? [t("Source tokens"), t("Target tokens")][lane]
      : t("Tokens");
    const describe = (row, column) => [
      t("{0}, at {1}", fullTitle(stages[row]), columns[column]),
      [t("gradient's length"), roughly(stages[row].byToken[column], 6)],
    ];
    const rows = stages.map((stop) => stop.title);
    const map = heatmap({ ...scale, name, numbers, rows, columns, describe });
    const caption = el("figcaption", el("span", name), legend(scale));
    return el("figure", caption, el("div.maps", map));
  });
  const aside = el("span.aside", t("its length at each token, as it comes into each stage"));
  const heading = el("h3", t("Where the gradient goes"), aside);
  return el("section.array", { "data-array": "reach" }, heading, el("div.pair", figures));
}
