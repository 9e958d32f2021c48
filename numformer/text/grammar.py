"""A generated corpus: a small grammar that writes the same sentence in English and in German.

It is small enough to learn in seconds, but not word by word. German articles and adjectives
agree with a noun that comes after them, in a case that the verb decides, and verbs move to the end.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Choice = TypeVar("Choice")

MASCULINE, FEMININE, NEUTER = range(3)
NOUNS = [
    ("dog", "Hund", MASCULINE),
    ("man", "Mann", MASCULINE),
    ("bird", "Vogel", MASCULINE),
    ("king", "König", MASCULINE),
    ("fox", "Fuchs", MASCULINE),
    ("cat", "Katze", FEMININE),
    ("woman", "Frau", FEMININE),
    ("mouse", "Maus", FEMININE),
    ("goat", "Ziege", FEMININE),
    ("owl", "Eule", FEMININE),
    ("child", "Kind", NEUTER),
    ("horse", "Pferd", NEUTER),
    ("girl", "Mädchen", NEUTER),
    ("sheep", "Schaf", NEUTER),
    ("rabbit", "Kaninchen", NEUTER),
]
ADJECTIVES = [
    ("small", "klein"),
    ("old", "alt"),
    ("young", "jung"),
    ("clever", "klug"),
    ("hungry", "hungrig"),
    ("brave", "mutig"),
]
# The article and the adjective's ending, for masculine, feminine and neuter nouns.
DECLENSION = {
    ("the", "nominative"): [("der", "e"), ("die", "e"), ("das", "e")],
    ("the", "accusative"): [("den", "en"), ("die", "e"), ("das", "e")],
    ("the", "dative"): [("dem", "en"), ("der", "en"), ("dem", "en")],
    ("a", "nominative"): [("ein", "er"), ("eine", "e"), ("ein", "es")],
    ("a", "accusative"): [("einen", "en"), ("eine", "e"), ("ein", "es")],
    ("a", "dative"): [("einem", "en"), ("einer", "en"), ("einem", "en")],
}
# Infinitive, present and participle in each language, and the case of the German object.
VERBS = [
    ("see sees seen", "sehen sieht gesehen", "accusative"),
    ("find finds found", "finden findet gefunden", "accusative"),
    ("hear hears heard", "hören hört gehört", "accusative"),
    ("paint paints painted", "malen malt gemalt", "accusative"),
    ("feed feeds fed", "füttern füttert gefüttert", "accusative"),
    ("help helps helped", "helfen hilft geholfen", "dative"),
    ("thank thanks thanked", "danken dankt gedankt", "dative"),
    ("answer answers answered", "antworten antwortet geantwortet", "dative"),
]
MODALS = [("can", "kann"), ("must", "muss"), ("wants to", "will")]
PLACES = [
    ("in the garden", "im Garten"),
    ("in the forest", "im Wald"),
    ("in the kitchen", "in der Küche"),
    ("at the station", "am Bahnhof"),
]
OPENINGS = [("I know that", "Ich weiß, dass"), ("We hope that", "Wir hoffen, dass")]


def generate_pairs(count: int, seed: int) -> list[tuple[str, str]]:
    """`count` English-German pairs, all different."""
    if count > 1_000_000:
        raise ValueError(f"the grammar is too small for {count:,} different sentences")
    rng = np.random.default_rng(seed)
    pairs: dict[str, str] = {}
    while len(pairs) < count:
        english, german = _sentence(rng)
        pairs[english] = german
    return list(pairs.items())


def _sentence(rng: np.random.Generator) -> tuple[str, str]:
    english_verb, finite, non_finite, case = _verb(rng)
    english_subject, subject = _noun_phrase(rng, "nominative")
    english_object, object_ = _noun_phrase(rng, case)
    english_place, place = _pick(rng, PLACES) if rng.random() < 0.4 else ("", "")
    english = [english_subject, english_verb, english_object, english_place]
    if rng.random() < 0.3:  # after "dass", even the finite verb goes last
        english_opening, opening = _pick(rng, OPENINGS)
        german = [opening, subject, object_, place, non_finite, finite]
        return _written([english_opening, *english]), _written(german)
    return _written(english), _written([subject, finite, object_, place, non_finite])


def _verb(rng: np.random.Generator) -> tuple[str, str, str, str]:
    """The English verb, the German finite and non-finite verbs, and the object's case."""
    english_forms, german_forms, case = _pick(rng, VERBS)
    see, sees, seen = english_forms.split()
    sehen, sieht, gesehen = german_forms.split()
    can, kann = _pick(rng, MODALS)
    tenses = [(sees, sieht, ""), (f"has {seen}", "hat", gesehen), (f"{can} {see}", kann, sehen)]
    return (*_pick(rng, tenses), case)


def _noun_phrase(rng: np.random.Generator, case: str) -> tuple[str, str]:
    english, german, gender = _pick(rng, NOUNS)
    english_article = _pick(rng, ["the", "a"])
    article, ending = DECLENSION[english_article, case][gender]
    if rng.random() < 0.6:
        english_adjective, stem = _pick(rng, ADJECTIVES)
        english, german = f"{english_adjective} {english}", f"{stem}{ending} {german}"
    if english_article == "a" and english[0] in "aeiou":
        english_article = "an"
    return f"{english_article} {english}", f"{article} {german}"


def _written(words: list[str]) -> str:
    text = " ".join(filter(None, words))
    return f"{text[0].upper()}{text[1:]}."


def _pick(rng: np.random.Generator, choices: Sequence[Choice]) -> Choice:
    return choices[int(rng.integers(len(choices)))]
