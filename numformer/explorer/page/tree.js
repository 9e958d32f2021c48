// The stops of a walk as a tree, and the order in which one goes through them.

import { t } from "./dom.js";

export const ROOT = "model";

/** `told` is what walk.py wrote, and `buffer` its numbers. */
export function asWalk(told, buffer) {
  const stops = new Map(Object.entries(told.stops));
  for (const [name, stop] of stops) {
    stop.name = name;
    stop.title = t(stop.title);
    stop.children = stop.children.map((child) => stops.get(child));
    for (const child of stop.children) child.parent = stop;
  }
  return { ...told, stops, root: stops.get(ROOT), numbers: new Float32Array(buffer) };
}

/** From the whole model down to this stop. */
export const lineage = (stop) => (stop ? [...lineage(stop.parent), stop] : []);

export const everyStop = (stop) => [stop, ...stop.children.flatMap(everyStop)];

/** A layer whose backward was never called has no place on the way back. */
export function inOrder(stop, back) {
  if (!back) return stop.children;
  return stop.children.filter((child) => child.answered).sort((a, b) => a.answered - b.answered);
}

/** The layers of the stacks, and what stands before and after them. */
export function stagesOf(stop) {
  return stop.children.flatMap((child) => (child.stack ? stagesOf(child) : [child]));
}

/** Forward to the loss and back again, going inside only the stacks and what holds `current`. */
export function route(root, current) {
  const opened = lineage(current.parent);
  const inside = (stop, back) =>
    inOrder(stop, back).flatMap((child) => [
      { stop: child, back },
      ...(child.stack || opened.includes(child) ? inside(child, back) : []),
    ]);
  const whole = (back) => ({ stop: root, back });
  return [whole(false), ...inside(root, false), ...inside(root, true), whole(true)];
}

/** Such as "Decoder › Layer 2 › Feed-forward block". */
export const fullTitle = (stop) =>
  lineage(stop)
    .slice(1)
    .map((each) => each.title)
    .join(" › ");

/** How a gradient is spoiled, such as "off by 12%". */
export const verdictOn = ({ verdict }) => t(...verdict);

export const isSpoiled = (stop) => stop.pictures.some((picture) => picture.verdict);
