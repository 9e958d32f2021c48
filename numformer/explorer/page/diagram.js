// The model as boxes inside boxes. The one that the reader is at, and those around it, are open.

import { button, el, fill, t } from "./dom.js";
import { everyStop, inOrder, isSpoiled, lineage } from "./tree.js";

const SIDE_BY_SIDE = /\.(query|key|value|beta|decay|experts\.\d+)$/;

export function drawDiagram(element, walk, place, go) {
  const hadFocus = element.contains(document.activeElement);
  const opened = lineage(place.stop);
  const ordered = (stop) => [stop, ...inOrder(stop, place.back).flatMap(ordered)];
  const order = ordered(walk.root);
  const isEnd = place.back && place.stop === walk.root;
  const reached = new Set(isEnd ? order : order.slice(0, order.indexOf(place.stop) + 1));

  function head(stop) {
    const isPlanted = walk.mistake?.planted.includes(stop.name);
    const marks = [
      isPlanted && el("span.planted", t("mistake")),
      everyStop(stop).some(isSpoiled) && el("span.spoiled", { "aria-label": t("spoiled") }, "✕"),
    ];
    const label = [el("span.title", stop.title), marks];
    const current = { "aria-current": stop === place.stop && "step", "data-stop": stop.name };
    return button(".head", label, () => go({ stop, back: place.back }), current);
  }

  function box(stop) {
    const isOpen = stop.children.length && (stop.stack || opened.includes(stop));
    const kinds = [
      ".box",
      stop.stack && ".stack",
      isOpen && ".open",
      stop.children.length && !isOpen && ".closed",
      reached.has(stop) && ".reached",
      stop === place.stop && ".current",
    ];
    return el(`div${kinds.filter((kind) => kind).join("")}`, head(stop), isOpen && inside(stop));
  }

  function inside(stop) {
    const { residual, branches } = walk.lessons[stop.lesson];
    const abreast = stop.children.filter((child) => SIDE_BY_SIDE.test(child.name));
    const others = stop.children.filter((child) => !abreast.includes(child)).map(box);
    if (!residual) {
      const place = stop.children.indexOf(abreast[0]);
      if (abreast.length) others.splice(place, 0, el("div.abreast", abreast.map(box)));
      return el("div.flow", others);
    }
    const size = Math.ceil(others.length / branches);
    const sums = Array.from({ length: branches }, (_, index) => {
      const branch = others.slice(index * size, (index + 1) * size);
      const after = residual === "post" && branch.pop();
      return [el("div.flow.residual", branch, el("div.sum", t("add x"))), after];
    });
    return el("div.flow", sums.flat());
  }

  const lanes = [0, 1]
    .map((lane) => walk.root.children.filter((stop) => stop.lane === lane))
    .filter((stops) => stops.length)
    .map((stops) => {
      const isDeep = stops.includes(opened[1]) && (opened.length > 2 || !opened[1].stack);
      return el(isDeep ? "div.flow.lane.active" : "div.flow.lane", stops.map(box));
    });
  const whole = el(place.stop === walk.root ? "div.whole.current" : "div.whole", head(walk.root));
  fill(element, whole, el("div.lanes", lanes));
  element.classList.toggle("back", place.back);
  drawMemory(element);

  const current = element.querySelector("[aria-current]");
  if (hadFocus) current.focus({ preventScroll: true });
  const [frame, at] = [element, current].map((each) => each.getBoundingClientRect());
  if (at.top < frame.top + 20 || at.bottom > frame.bottom - 60) {
    element.scrollTop += at.top - frame.top - frame.height / 4;
  }
}

/** From the foot of the encoder to every layer of the decoder. */
export function drawMemory(element) {
  const [encoder, decoder] = element.querySelectorAll(".lane > .stack");
  element.querySelector(".memory")?.remove();
  if (!decoder) return;
  const lanes = element.querySelector(".lanes");
  const frame = lanes.getBoundingClientRect();
  const [from, to] = [encoder, decoder].map((box) => box.getBoundingClientRect());
  const [left, gutter] = [from.right - frame.left, (from.right + to.left) / 2 - frame.left];
  const layers = [...decoder.querySelectorAll(":scope > .flow > .box")].filter((layer) =>
    /\d$/.test(layer.firstChild.dataset.stop),
  );
  const steps = layers.map((layer) => {
    const reader = layer.querySelector("[data-stop$=cross_attention]") ?? layer.firstChild;
    const box = reader.getBoundingClientRect();
    const y = (box.top + box.bottom) / 2 - frame.top;
    return `M${left} ${from.bottom - frame.top - 18}H${gutter}V${y}H${box.left - frame.left - 1}`;
  });
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("class", "memory");
  path.setAttribute("d", steps.join(""));
  lanes.append(fill(svg, path));
  encoder.parentElement.dataset.foot = t("Its output, the memory, goes to every decoder layer.");
}
