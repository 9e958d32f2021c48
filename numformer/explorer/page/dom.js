// What every script of the pages uses. Text is only ever put into the page as text.

/** el("p.note.small", {hidden: true, onclick}, "text", child) */
export function el(kind, ...rest) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  if (rest[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(rest.shift())) {
      if (name.startsWith("on")) made[name] = value;
      else if (value !== false && value != null) made.setAttribute(name, value);
    }
  }
  return fill(made, ...rest);
}

/** Replaces what an element holds. Lists are flattened, and false or nothing is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(9).filter((child) => child));
  return element;
}

export function button(kind, label, onclick, more = {}) {
  return el(`button${kind}`, { type: "button", onclick, ...more }, label);
}

/** A label in the page's language, with each {0} filled in. A translated page defines LABELS. */
export function t(label, ...values) {
  const said = globalThis.LABELS?.get(label) ?? label;
  return said.replace(/\{(\d)\}/g, (blank, at) => values[at] ?? blank);
}

export const byId = (id) => document.getElementById(id);

/** Unless `changed` begins in the upper part of the window, scroll `from` to the top. */
export function reveal(changed, from = changed) {
  const [start, top] = [from, changed].map((each) => each.getBoundingClientRect().top);
  if (start < 0 || top > innerHeight / 2) from.scrollIntoView();
}

/** The state lives after the #, which a browser never sends to a server. */
export const address = {
  read: () => Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
  write(changes, how = "replaceState") {
    const kept = Object.entries({ ...address.read(), ...changes }).filter(([, v]) => v || v === 0);
    try {
      const hash = `#${new URLSearchParams(kept)}`;
      if (hash !== (location.hash || "#")) history[how](null, "", hash);
    } catch {
      // Safari allows only so many changes a minute. The next one catches up.
    }
  },
};

/** The fewest digits that tell this float32 from every other. */
export function exactly(number) {
  if (!Number.isFinite(number)) return `${number}`;
  let digits = 1;
  while (digits < 9 && Math.fround(+number.toPrecision(digits)) !== number) digits++;
  return roughly(number, digits);
}

export function roughly(number, digits = 2) {
  if (number == null) return t("not finite");
  const size = Math.abs(number);
  const isPlain = size === 0 || (size >= 1e-3 && size < 1e5);
  const text = isPlain ? `${+number.toPrecision(digits)}` : number.toExponential(digits - 1);
  return text.replaceAll("-", "−");
}

export function percent(share) {
  if (share > 0.9999 && share < 1) return t("over 99.99%");
  if (share > 0 && share < 1e-6) return t("under 0.0001%");
  if (share < 1e-5) return `${+(100 * share).toPrecision(2)}%`;
  return `${roughly(100 * share, share > 0.999 ? 4 : share > 0.99 ? 3 : 2)}%`;
}

/** A token as a label: a word's first piece stands plain, and a later one after a dot. */
export function tokenName(token, marksPieces = true) {
  if (!token.trim()) return token.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");
  return marksPieces && /^[\p{L}\p{N}]/u.test(token) ? `·${token}` : token.trim();
}

/** Sets the notation of lessons.py. Single letters are variables, and words are names. */
export function formula(line) {
  const parts = line.match(/~\p{L}|[_^](?:\{[^}]*\}|[A-Za-z0-9]+)|[A-Za-z]+|./gu);
  const set = parts.map((part) => {
    const inner = part.slice(1).replace(/[{}]/g, "");
    if (part[0] === "~") return el("i.bar", inner);
    if (part[0] === "^") return el("sup", inner);
    if (part[0] === "_") return el("sub", /^[a-zA-Z]$/.test(inner) ? el("i", inner) : inner);
    return /^[A-Za-zρεθ]$/.test(part) ? el("i", part) : part;
  });
  return el("span.formula", set);
}

/** Lines of Python, numbered from `first`. */
export function codeLines(text, first = 1) {
  const coloured = /(#.*|""".*"""|\b(?:def|return|for|in|if|else|is|not|None|and|or)\b)/;
  const lines = text
    .trimEnd()
    .split("\n")
    .map((line, index) => {
      const pieces = line
        .split(coloured)
        .map((piece, at) =>
          at % 2 ? el(/^[#"]/.test(piece) ? "span.comment" : "span.keyword", piece) : piece,
        );
      return el("span.line", { "data-number": first + index }, pieces, "\n");
    });
  return el("pre.code", { tabindex: 0 }, el("code", lines));
}
