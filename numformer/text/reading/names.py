"""What the words in a table's header mean."""

import re

_LANGUAGES = [
    "en eng english englisch anglais inglés 英文 英语 英語",
    "de deu ger german deutsch allemand alemán 德文 德语 德語",
    "fr fra fre french français francais französisch 法文 法语",
    "es spa spanish español espanol spanisch",
    "zh zho cmn chi cn chinese mandarin chinesisch 中文 汉语 漢語",
    "ja jp jpn japanese 日本語 日语 日文",
    "ko kor korean 한국어",
    "ru rus russian русский",
    "it ita italian italiano",
    "pt por portuguese português",
    "nl nld dutch nederlands",
    "pl pol polish polski",
    "cs ces czech",
    "sv swe swedish",
    "fi fin finnish",
    "ro ron romanian",
    "tr tur turkish",
    "uk ukr ukrainian",
    "ar ara arabic",
    "hi hin hindi",
    "bn ben bengali",
    "vi vie vietnamese",
    "th tha thai",
]
_MEANINGS = {word: names.split()[0] for names in _LANGUAGES for word in names.split()}
LANGUAGE_CODES = set(_MEANINGS.values())
for _meaning, _words in {
    "source": "source src original input from front quelle 原文",
    "target": "target tgt trg translation translated output reference to back ziel 译文",
    "other": "id idx index nr no number unnamed attribution credit credits license licence author "
    "url date score split corpus comment comments note notes 序号 编号",
    "": "text sentence sentences word words phrase lang language column col us gb satz 句子",
}.items():
    _MEANINGS |= dict.fromkeys(_words.split(), _meaning)


def meaning_of(name: str) -> str | None:
    """A language's code, "source", "target", "other" or "" for any text; None if unknown."""
    if len(name) > 40 or name.strip().endswith(tuple(".!?。！？")):
        return None
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2])  # a JSON path's last part
    words = re.findall(r"[^\W\d_]+", name.casefold())
    if not words or any(word not in _MEANINGS for word in words):
        return None
    meanings = [_MEANINGS[word] for word in words]
    languages = [meaning for meaning in meanings if meaning in LANGUAGE_CODES]
    return "other" if "other" in meanings else (languages or [max(meanings)])[0]
