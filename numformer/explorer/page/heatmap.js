// A matrix as a picture. The pointer or the arrow keys read off its numbers.

import { el, fill, roughly, t } from "./dom.js";

// Blue and orange stay apart in every common kind of colour blindness. Size is drawn as opacity,
// so one picture suits both themes.
const NEGATIVE = [26, 122, 240];
const POSITIVE = [232, 97, 0];
const NOT_FINITE = [128, 128, 128];
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

let tip;

export function hideTip() {
  if (tip) tip.hidden = true;
}

/**
 * `numbers` are row by row. `rows` and `columns` are labels, or just a count. With `root`, colour
 * follows the square root, so that small numbers show. `describe(row, column)` fills the tooltip,
 * and `twins` is a list of pictures that share one cursor.
 */
export function heatmap({ name, numbers, rows, columns, peak, root, describe, twins = [] }) {
  const [height, width] = [rows, columns].map((axis) => axis.length ?? axis);
  const canvas = painted(numbers, height, width, peak, root);
  const cursor = el("div.cursor", { hidden: true });
  const label = t("{0}, {1} by {2}. The arrow keys read its numbers.", name, height, width);
  const plot = el("div.plot", { tabindex: 0, role: "img", "aria-label": label }, canvas, cursor);
  twins.push(cursor);
  let at = [0, 0];

  function point(row, column) {
    at = [Math.max(0, Math.min(row, height - 1)), Math.max(0, Math.min(column, width - 1))];
    for (const each of twins) {
      each.hidden = false;
      const [top, left] = [(100 * at[0]) / height, (100 * at[1]) / width];
      each.style.cssText = `top:${top}%;left:${left}%;height:${100 / height}%;width:${100 / width}%`;
    }
    showTip(describe(...at), cursor.getBoundingClientRect());
  }
  function leave() {
    for (const each of twins) each.hidden = true;
    hideTip();
  }
  plot.onpointermove = plot.onpointerdown = ({ clientX, clientY }) => {
    const box = canvas.getBoundingClientRect();
    const [down, across] = [(clientY - box.top) / box.height, (clientX - box.left) / box.width];
    point(Math.floor(down * height), Math.floor(across * width));
  };
  plot.onpointerleave = (event) => event.pointerType === "mouse" && leave();
  plot.onblur = leave;
  plot.onfocus = () => requestAnimationFrame(() => plot.matches(":focus") && point(...at));
  plot.onkeydown = (event) => {
    if (event.key === "Escape") leave();
    if (!MOVES[event.key]) return;
    event.preventDefault();
    const [down, across] = MOVES[event.key].map((step) => step * (event.shiftKey ? 10 : 1));
    point(at[0] + down, at[1] + across);
  };

  const labelled = (kind, axis) =>
    el(
      kind,
      { "aria-hidden": "true" },
      axis.map((each) => el("span", each)),
    );
  const isUpright = columns.every?.((label) => label.length < 2 || label === t("end"));
  const kinds = `${rows.map ? ".has-rows" : ""}${columns.map ? ".has-columns" : ""}`;
  return el(
    `div.heatmap${kinds}`,
    { style: `--rows:${height};--columns:${width}` },
    columns.map && labelled(isUpright ? "div.column-labels.upright" : "div.column-labels", columns),
    rows.map && labelled("div.row-labels", rows),
    plot,
  );
}

export function legend({ peak, signed, root, note = t("all zero") }) {
  if (!peak) return el("span.legend", note);
  const ramp = Array.from({ length: 41 }, (_, i) => (signed ? i / 20 - 1 : i / 40));
  const low = signed ? roughly(-peak) : "0";
  return el("span.legend", low, painted(ramp, 1, ramp.length, 1, root), roughly(peak));
}

export const swatch = (number) => painted([number], 1, 1, 1);

function painted(numbers, height, width, peak, root) {
  const canvas = el("canvas", { width, height });
  const image = new ImageData(width, height);
  for (let i = 0; i < height * width; i++) {
    const share = Math.abs(numbers[i]) / (peak || 1);
    const isFinite = Number.isFinite(share);
    image.data.set(isFinite ? (numbers[i] < 0 ? NEGATIVE : POSITIVE) : NOT_FINITE, 4 * i);
    image.data[4 * i + 3] = 255 * (isFinite ? share ** (root ? 0.5 : 1) : 1);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** `lines` are a heading, and then pairs of a name and a number. */
function showTip([heading, ...lines], beside) {
  if (!tip) {
    tip = document.body.appendChild(el("div.tip", { role: "status" }));
    addEventListener("scroll", hideTip, { capture: true, passive: true });
  }
  fill(
    tip,
    el("b", heading),
    lines.map(([name, text]) => [el("span", name), el("code", text)]),
  );
  tip.hidden = false;
  const { width, height } = tip.getBoundingClientRect();
  const room = document.documentElement.clientWidth - width - 8;
  const above = beside.top - height - 10;
  tip.style.left = `${Math.max(8, Math.min(beside.left - width / 2, room))}px`;
  tip.style.top = `${above > 8 ? above : beside.bottom + 10}px`;
}
