// The walk: a diagram, the stop that the reader is at, and the buttons and keys that move on.

import { drawDiagram, drawMemory } from "./diagram.js";
import { address, button, el, fill, reveal, t } from "./dom.js";
import { hideTip } from "./heatmap.js";
import { drawGuided, drawStop } from "./stop.js";
import { inOrder, route } from "./tree.js";

const MOVE_KEYS = {
  ArrowLeft: "previous",
  ArrowRight: "next",
  i: "inside",
  o: "outside",
  b: "turn",
};

export class Walker {
  /** `book` is the address of the course's site, or empty. `tour` has a first walk's stops. */
  constructor(element, book, tour = []) {
    Object.assign(this, { element, book, tour });
    const move = (name, kind, label, key) =>
      button(kind, label, () => this.move(name), { id: name, title: t("Key: {0}", key) });
    this.buttons = {
      previous: move("previous", "", ["←", el("span.wide", " ", t("Previous"))], "←"),
      next: move("next", ".primary", t("Next →"), "→"),
      inside: move("inside", "", t("Look inside"), "i"),
      outside: move("outside", "", t("Step out"), "o"),
      turn: move("turn", "", "", "b"),
    };
    this.buttons.previous.ariaLabel = t("Previous");
    this.diagram = el("nav.diagram", { "aria-label": t("The model") });
    this.stop = el("article.stop");
    this.said = el("span.unseen", { role: "status" });
    const keys = el("span.keys", t("Keys: ← → to walk, i and o to go in and out, b to turn round"));
    const bar = el("div.moves", Object.values(this.buttons), keys, this.said);
    fill(element, bar, this.diagram, this.stop);
    new ResizeObserver(() => drawMemory(this.diagram)).observe(this.diagram);
    addEventListener("keydown", (event) => this.pressed(event));
  }

  /** At the place that the address names, if this walk has it. */
  show(walk) {
    const { stop, going, head, tour } = address.read();
    this.walk = walk;
    this.draw({
      stop: walk.stops.get(stop) ?? walk.root,
      back: going === "back",
      head: Math.max(0, parseInt(head) || 0),
      tour: this.tour[tour - 1]?.stop === stop && +tour,
    });
  }

  /** The place of the first walk's stop with this number, from 1. */
  onTour(tour) {
    const { stop, back = false, head = 0 } = this.tour[tour - 1] ?? {};
    return { stop: this.walk.stops.get(stop) ?? this.walk.root, back, head, tour: stop && tour };
  }

  reveal() {
    if (this.place.tour) this.element.scrollIntoView();
    else reveal(this.stop, this.element);
  }

  go(place) {
    const hasMoved = place.stop !== this.place.stop || place.back !== this.place.back;
    this.draw({ head: this.place.head, ...place });
    const { stop, back, head, tour } = this.place;
    address.write({ stop: stop.name, going: back && "back", head: head || "", tour });
    this.said.textContent = `${stop.title}, ${back ? t("backward") : t("forward")}`;
    if (hasMoved || tour) this.reveal();
  }

  draw(place) {
    const { walk } = this;
    const { stop, back } = (this.place = place);
    const steps = route(walk.root, stop);
    const now = steps.findIndex((each) => each.stop === stop && each.back === back);
    const [first] = inOrder(stop, back);
    const outside = stop.parent && { stop: stop.parent, back };
    this.moves = {
      previous: now < 0 ? outside : steps[now - 1],
      next: now < 0 ? outside : steps[now + 1],
      inside: first && { stop: first, back },
      outside,
      turn: { stop, back: !back },
    };
    if (place.tour) {
      Object.assign(this.moves, {
        previous: this.onTour(place.tour - 1),
        next: this.onTour(place.tour + 1),
      });
    }
    this.element.classList.toggle("touring", Boolean(place.tour));
    for (const [name, each] of Object.entries(this.buttons)) {
      each.setAttribute("aria-disabled", !this.moves[name]); // `disabled` would lose the focus
    }
    this.buttons.turn.textContent = back ? t("↓ Forward") : t("↑ Backward");
    this.element.classList.toggle("back", back);
    hideTip();
    if (place.tour) {
      const count = t("First walk, {0} of {1}", place.tour, this.tour.length);
      drawGuided(this.stop, walk, place, this.tour[place.tour - 1], count);
    } else drawStop(this.stop, walk, place, (to) => this.go(to), this.book);
    drawDiagram(this.diagram, walk, place, (to) => this.go(to));
  }

  move(name) {
    if (this.moves?.[name]) this.go(this.moves[name]);
  }

  pressed(event) {
    const isTaken = event.defaultPrevented || event.target.closest("input, select, pre, .maps");
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.shiftKey);
    if (MOVE_KEYS[event.key] && isPlain && !isTaken && !this.element.hidden) {
      event.preventDefault();
      this.move(MOVE_KEYS[event.key]);
    }
  }
}
