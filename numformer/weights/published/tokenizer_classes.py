"""What transformers makes of a tokenizer.json, which depends on the class that the folder names.

The plain class takes the file as it is. Each other one takes the vocabulary from it, and puts
steps of its own around that. Here they are, as the entries of a tokenizer.json.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

Json = dict[str, Any]
PLAIN = "PreTrainedTokenizerFast"
_END = "<|endoftext|>"
_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class TokenizerClass(NamedTuple):
    model: Json  # its kind of vocabulary, and that one's settings
    defaults: Json  # of tokenizer_config.json
    steps: Callable[[Json, Json], tuple[Any, Json, Json]]  # normalizer, pre_tokenizer and decoder
    frame: tuple[str, ...] = ()  # the tokens around a text. By default, the file says which.


def _bert(settings: Json, given: Json) -> tuple[Any, Json, Json]:
    normalizer = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": settings["tokenize_chinese_chars"],
        "strip_accents": settings["strip_accents"],
        "lowercase": settings["do_lower_case"],
    }
    decoder = {"type": "WordPiece", "prefix": "##", "cleanup": True}
    return normalizer, {"type": "BertPreTokenizer"}, decoder


def _gpt2(settings: Json, given: Json) -> tuple[Any, Json, Json]:
    return None, _bytes(settings["add_prefix_space"], use_regex=True), _bytes(True, True)


def _qwen(settings: Json, given: Json) -> tuple[Any, Json, Json]:
    steps = [split(_QWEN_WORDS), _bytes(settings["add_prefix_space"], use_regex=False)]
    return {"type": "NFC"}, {"type": "Sequence", "pretokenizers": steps}, _bytes(True, True)


def _llama(settings: Json, given: Json) -> tuple[Any, Json, Json]:
    has_space = settings["add_prefix_space"] in (True, None)
    scheme = "never" if not has_space else "always" if settings["legacy"] else "first"
    spaces = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    return None, _spaces(scheme, split=False), from_bytes([spaces], strips=has_space)


def _t5(settings: Json, given: Json) -> tuple[Any, Json, Json]:
    steps = given.get("normalizer") or {}
    table = next(
        (s for s in steps.get("normalizers", [steps]) if "precompiled_charsmap" in s), None
    )
    words = [{"type": "WhitespaceSplit"}, _spaces("always", split=True)]
    return table, {"type": "Sequence", "pretokenizers": words}, words[1]


def split(pattern: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def from_bytes(first: list[Json], *, strips: bool) -> Json:
    """The decoder for tokens such as <0xE4>. If it `strips`, it takes a space off the front."""
    strip = [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] if strips else []
    steps = [*first, {"type": "ByteFallback"}, {"type": "Fuse"}, *strip]
    return {"type": "Sequence", "decoders": steps}


def _bytes(add_prefix_space: Any, use_regex: bool) -> Json:
    options = {"add_prefix_space": bool(add_prefix_space), "use_regex": use_regex}
    return {"type": "ByteLevel", "trim_offsets": True, **options}


def _spaces(scheme: str, *, split: bool) -> Json:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


_BPE: Json = {"type": "BPE"}
CLASSES = {
    "BertTokenizer": TokenizerClass(
        {"type": "WordPiece", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
        {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "sep", "pad", "cls", "mask")}
        | {"do_lower_case": True, "tokenize_chinese_chars": True, "strip_accents": None},
        _bert,
        ("cls_token", "text", "sep_token"),
    ),
    "GPT2Tokenizer": TokenizerClass(
        _BPE,
        {"bos_token": _END, "eos_token": _END, "unk_token": _END, "pad_token": None}
        | {"add_prefix_space": False},
        _gpt2,
    ),
    "Qwen2Tokenizer": TokenizerClass(
        _BPE,
        {"eos_token": _END, "unk_token": _END, "pad_token": _END, "add_prefix_space": False},
        _qwen,
    ),
    "LlamaTokenizer": TokenizerClass(
        _BPE | {"fuse_unk": True, "byte_fallback": True},
        {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
        | {"add_prefix_space": None, "legacy": False},
        _llama,
    ),
    "T5Tokenizer": TokenizerClass(
        {"type": "Unigram", "unk_id": 2},
        {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>", "extra_ids": 100},
        _t5,
        ("text", "eos_token"),
    ),
}
ALIASES = {"DistilBertTokenizer": "BertTokenizer", "ElectraTokenizer": "BertTokenizer"}
# Where a folder names no class. For those in ALWAYS_USUAL, transformers ignores what is named.
USUAL = {"bert": "BertTokenizer", "gpt2": "GPT2Tokenizer", "t5": "T5Tokenizer", "llama": PLAIN}
USUAL |= {"qwen2": "Qwen2Tokenizer", "qwen3": "Qwen2Tokenizer"}
USUAL |= {"mistral": PLAIN, "ministral": PLAIN, "mixtral": PLAIN}
ALWAYS_USUAL = ("qwen2", "mistral", "ministral", "mixtral")
