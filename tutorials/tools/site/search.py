"""A search that finds Chinese words, which have no spaces between them.

A page is indexed by every character and every two in a row, and a query asks for its pairs.
That needs no dictionary, and so cannot cut a term in one way here and in another in the browser.
"""

import re

from sphinx.search.en import SearchEnglish

from numformer.text.scoring import HAN


class Bilingual(SearchEnglish):
    lang = "bilingual"
    js_splitter_code = rf"""
const WORDS = /{HAN}+|(?:(?!{HAN})[\p{{L}}\p{{N}}_])+/gu;
var splitQuery = (query) =>
  (query.normalize("NFKC").match(WORDS) ?? []).flatMap((word) =>
    /^{HAN}./.test(word) ? [...word.slice(1)].map((last, i) => word[i] + last) : word,
  );
"""

    def split(self, input: str) -> list[str]:
        others = super().split(re.sub(HAN, " ", input))
        return [*others, *re.findall(HAN, input), *re.findall(f"(?=({HAN}{HAN}))", input)]
