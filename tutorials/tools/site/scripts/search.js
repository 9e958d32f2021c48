// Search. The build lists every passage, and this reads through them all: there are a few thousand.

import { byId, el, fill, t } from "explorer/dom.js";
import { fetched } from "./message.js";
import { HOME, LANGUAGE } from "./progress.js";
import { SAME_THING } from "./terms.js";

const [MOST_RESULTS, LONGEST_QUERY] = [30, 200];
const SMALL_WORDS = /^(a|an|and|are|by|do|does|for|how|in|is|it|of|on|the|to|we|what|why|with)$/;
const HAN = /\p{Script=Han}+/gu;

/** For a word or a phrase: in either spelling, with any ending, and however its words are joined. */
function pattern(phrase) {
  const words = phrase.split(" ").map((word) =>
    word
      .replace(/(?<=[a-z]{4})(ies|(?<!s)s|ing|ed|y)$/, "")
      .replace(/[^\p{L}\p{N}√]/gu, "\\$&")
      .replace(/(?<=..[iy])[sz](e$|ation|$|(?=er))/, "[sz]")
      .replace(/(?<=...)ou?r/, "ou?r")
      .replace(/^cent(er|re?)/, "cent(?:er|r)")
      .replace(/(?<=..e)ll?$/, "l"),
  );
  const isShort = /^[a-z]{1,3}$/.test(phrase); // such as "lr", which begins other words
  return `(?<![a-z])${words.join("[a-z]*[\\s_/-]*")}${isShort ? "s?(?![a-z])" : "[a-z]*"}`;
}

/** What must all be found: each known term, each other word, and each two Chinese characters. */
function conceptsIn(query) {
  const chinese = (query.replaceAll("的", " ").match(HAN) ?? []).flatMap((run) =>
    run.length < 2 ? run : [...run.slice(1)].map((last, i) => run[i] + last),
  );
  let rest = query.replace(HAN, " ");
  const terms = SAME_THING.flatMap((row) => row.map((term) => [term, row]))
    .sort(([a], [b]) => b.length - a.length)
    .flatMap(([term, row]) => {
      const before = rest;
      rest = rest.replace(new RegExp(pattern(term)), " ");
      return rest === before ? [] : row.map(pattern).join("|");
    });
  const words = rest.match(/[\p{L}\p{N}]+/gu) ?? [];
  const telling = words.filter((word) => !SMALL_WORDS.test(word));
  const others = (telling.length || terms.length ? telling : words).map(pattern);
  return [...terms, ...others, ...chinese].map((source) => new RegExp(source, "i"));
}

/**
 * A section that has `least` of the concepts, with its best passage. A heading counts most, then a
 * term in bold, then the words as they were typed. A chapter counts more than the manual.
 */
function judged(section, concepts, typed, least) {
  const share = (text) => concepts.filter((each) => each.test(text)).length / concepts.length;
  const { page, title, heading } = section;
  const texts = section.passages.map(([, text]) => text);
  if (!share([heading, ...texts].join()) || share([title, heading, ...texts].join()) < least)
    return [];
  const passages = section.passages.map(([id, text, kind, bold]) => {
    const score = 3 * share(text) ** 2 + 3 * (share(bold) === 1) + typed.test(text);
    return { id, text, score: kind === "prose" ? score : score / 2 };
  });
  const [best = { text: "", score: 0 }] = passages.sort((a, b) => b.score - a.score);
  const often = Math.log1p(texts.filter((text) => share(text) === 1).length);
  const score = best.score + often + 6 * share(heading) ** 2 + share(title);
  const id = share(heading) === 1 || !best.score ? section.id : best.id;
  return { section, id, text: best.text, score: /^tutorials\/\d/.test(page) ? score : 0.7 * score };
}

function drawn({ section, id, text }, concepts) {
  text = text.replaceAll(SOME_SITE, new URL("..", import.meta.url));
  const any = new RegExp(`(${concepts.map(({ source }) => source).join("|")})`, "i");
  const first = text.match(any);
  const start = Math.max(0, (first?.index ?? 0) - 70);
  const piece = text.slice(start, start + 220).replace(start ? /^[!-~]*/ : /^/, start ? "…" : "");
  const snippet = piece.split(any).map((part, at) => (at % 2 ? el("mark", part) : part));
  const found = new URLSearchParams({
    found: (section.id === id ? null : first?.[0]) ?? section.heading,
  });
  const title = section.heading === section.title ? [] : el("span", ` › ${section.heading}`);
  const link = el(
    "a",
    { href: `${HOME}${section.page}.html?${found}#${id}` },
    section.title,
    title,
  );
  return el("li", link, el("p", snippet, start + 220 < text.length && "…"));
}

async function search(asked) {
  const query = asked.normalize("NFKC").toLowerCase();
  const concepts = conceptsIn(query);
  if (!concepts.length) return fill(byId("summary"), t("Type a word or a name to look for."));
  const sections = await fetched(`${HOME}passages.json`);
  const typed = new RegExp(pattern(query.match(/[\p{L}\p{N}√]+/gu).join(" ")), "i");
  const having = (least) => sections.flatMap((each) => judged(each, concepts, typed, least));
  const whole = having(1);
  const results = whole.length ? whole : having(0.5);
  const said = whole.length
    ? t("The best passages come first.")
    : t("No passage has all of that. These have a part of it.");
  fill(byId("summary"), results.length ? said : t("Nothing was found."));
  const best = results.sort((a, b) => b.score - a.score).slice(0, MOST_RESULTS);
  fill(
    byId("results"),
    best.map((each) => drawn(each, concepts)),
  );
}

const asked = (new URLSearchParams(location.search).get("q") ?? "").slice(0, LONGEST_QUERY);
for (const box of document.querySelectorAll("[name=q]")) box.value = asked;
const hasSwitched = document.referrer.includes("/zh/search.html");
if (LANGUAGE !== "zh" && asked.match(HAN) && !hasSwitched) {
  location.replace(`zh/search.html${location.search}`);
} else await search(asked);
