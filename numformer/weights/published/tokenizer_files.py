"""From a folder's tokenizer files to the tokenizer that transformers makes of them."""

import json
import shlex
from typing import Any

import numpy as np

from numformer.support.errors import InputError, listed, needing_hub
from numformer.text.published import PublishedTokenizer
from numformer.weights.published.configs import family_of, matches, not_implemented, refuse_unknown
from numformer.weights.published.hub import Source
from numformer.weights.published.tokenizer_classes import (
    ALIASES,
    ALWAYS_USUAL,
    CLASSES,
    PLAIN,
    USUAL,
    Json,
)

CONFIG, DEFINITION, TEMPLATE = "tokenizer_config.json", "tokenizer.json", "chat_template.jinja"
_SIDE_FILES = (CONFIG, TEMPLATE, "special_tokens_map.json", "added_tokens.json")
_NAMED = tuple(f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
_LIST = "additional_special_tokens"
_AROUND = ("add_bos_token", "add_eos_token")
_KEPT = """
    .*_token (additional|extra|model_specific)_special_tokens split_special_tokens tokenizer_class
    add_prefix_space legacy do_lower_case strip_accents tokenize_chinese_chars extra_ids
    chat_template chat_control_tokens sanitize_control_tokens response_(template|schema)
    clean_up_tokenization_spaces model_max_length max_len model_input_names padding_side
"""  # with the tokenizer, for an export
_UNUSED = """
    added_tokens_decoder init_inputs name_or_path .*_file is_local local_files_only backend
    max_length stride truncation_(side|strategy) pad_to_multiple_of pad_token_type_id vocab_size
    errors do_basic_tokenize never_split sp_model_kwargs spaces_between_special_tokens from_slow
    trim_offsets use_default_system_prompt processor_class use_fast unsloth_.* _.*
    padding truncation return_tensors device_map token keep_accents fix_mistral_regex
"""  # or read already


def read_tokenizer(source: Source, config: Json, vocab_size: int) -> PublishedTokenizer | None:
    """`config` is the model's. None if the folder has no tokenizer at all."""
    with needing_hub():
        from tokenizers import Tokenizer, implementations  # noqa: F401  (gone in version 1)

    source.fetch(DEFINITION, *_SIDE_FILES, "generation_config.json")
    settings = _settings(source)
    name = _class_name(source, settings, config)
    if not (given := source.json(DEFINITION) or _from_lists(source, name, settings)):
        return None
    if name != PLAIN:
        _check_agreement(name, settings, given)
        settings = CLASSES[name].defaults | settings
    if padding := given.get("padding"):
        settings.setdefault("pad_token", padding["pad_token"])
    tokenizer = Tokenizer.from_str(json.dumps(_as_its_class(name, settings, given)))
    special = _special_tokens(name, settings)
    _add_listed(tokenizer, source, settings, given, special)
    _add_special(tokenizer, special, vocab_size, anew=name == "Qwen2Tokenizer")
    if name != PLAIN and CLASSES[name].frame:
        _frame(tokenizer, settings, CLASSES[name].frame)
    if tokenizer.get_vocab_size() > vocab_size:
        raise InputError(f"its tokenizer has more than the model's {vocab_size:,} tokens")
    kept = {key: value for key, value in settings.items() if matches(key, _KEPT)}
    marks = _marks(config, source.json("generation_config.json"), vocab_size)
    return PublishedTokenizer(tokenizer.to_str(), *marks, kept | {"tokenizer_class": name})


def _settings(source: Source) -> Json:
    settings = source.json(CONFIG)
    refuse_unknown(settings, _KEPT + _UNUSED, CONFIG)
    if "added_tokens_decoder" not in settings:  # which replaced the two older files
        older = source.json("special_tokens_map.json")
        if settings.get(_LIST) and not settings.get("extra_special_tokens"):
            older.pop(_LIST, None)
        settings |= {key: _typed(value) for key, value in older.items()}
    if template := source.path(TEMPLATE):
        settings["chat_template"] = template.read_text(encoding="utf-8")
    if source.path(DEFINITION):  # then that alone says what stands around a text
        settings = {key: value for key, value in settings.items() if key not in _AROUND}
    return settings


def _typed(token: Any) -> Any:
    """As tokenizer_config.json spells a special token that has flags, or a list of them."""
    if isinstance(token, list):
        return [*map(_typed, token)]
    is_token = isinstance(token, dict) and "content" in token
    return token | {"__type": "AddedToken"} if is_token else token


def _class_name(source: Source, settings: Json, config: Json) -> str:
    family = config["model_type"]
    given = settings.get("tokenizer_class") or config.get("tokenizer_class") or USUAL[family]
    name = (USUAL[family] if family in ALWAYS_USUAL else given).removesuffix("Fast")
    name, path = ALIASES.get(name, name), source.path(DEFINITION)
    if name in ("PreTrainedTokenizer", "TokenizersBackend", "PythonBackend") or (
        name == "LlamaTokenizer" and path and b'"ByteLevel"' in path.read_bytes()
    ):
        return PLAIN
    if name not in CLASSES:
        raise InputError(
            f"its tokenizer_class, {given}, is not implemented; we have {listed([*CLASSES], 9)}. "
            f'If its {DEFINITION} alone is right, write "tokenizer_class": "{PLAIN}" in {CONFIG}'
        )
    return str(name)


def _from_lists(source: Source, name: str, settings: Json) -> Json | None:
    """Older models have only a list of tokens, to which the class adds the rest."""
    from tokenizers import Tokenizer, models

    lists = ("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "tokenizer.model")
    source.fetch(*lists)
    words, pieces, merges, *others = (source.path(file) for file in lists)
    for setting in _AROUND:
        if settings.get(setting):
            raise _needs_definition(source, f"the setting {setting}")
    if name == "BertTokenizer" and words:
        model: Any = models.WordPiece.from_file(str(words))
    elif name in ("GPT2Tokenizer", "Qwen2Tokenizer") and pieces and merges:
        model = models.BPE.from_file(str(pieces), str(merges))
    elif found := [path.name for path in (words, pieces, *others, source.path(CONFIG)) if path]:
        raise _needs_definition(source, f"a {name} with {listed(found)}")
    else:
        return None
    return json.loads(Tokenizer(model).to_str())


def _needs_definition(source: Source, what: str) -> InputError:
    code = "import sys, transformers; transformers.AutoTokenizer.from_pretrained(sys.argv[1])"
    folder = source.name if source.is_folder else source.name.rpartition("/")[2]
    line = f'python -c "{code}.save_pretrained(sys.argv[1])" {shlex.quote(folder)}'
    if not source.is_folder:
        line = f"hf download {source.name} --local-dir {folder} && {line}"
    return InputError(
        f"it has no {DEFINITION}, and {what} is not read without one. With transformers "
        f"installed, this line makes it, in the folder {folder}:\n{line}"
    )


def _check_agreement(name: str, settings: Json, given: Json) -> None:
    """In these two cases, transformers would spoil the tokenizer without a word."""
    from tokenizers import Tokenizer

    kind = given["model"].get("type") or type(Tokenizer.from_str(json.dumps(given)).model).__name__
    if kind != CLASSES[name].model["type"]:
        raise InputError(
            f"its tokenizer_class is {name}, and its {DEFINITION} is of another kind, {kind}. "
            f'If that file is right, and this is no qwen2, write "tokenizer_class": "{PLAIN}" '
            f"in {CONFIG}"
        )
    is_cased = (given.get("normalizer") or {}).get("lowercase") is False
    if name == "BertTokenizer" and is_cased and "do_lower_case" not in settings:
        raise InputError(
            f"its {DEFINITION} keeps capitals, and transformers would not. Add the model's "
            f'{CONFIG}, or write that file with {{"do_lower_case": false}}'
        )


def _as_its_class(name: str, settings: Json, given: Json) -> Json:
    if name == PLAIN:
        return given
    model = CLASSES[name].model | {
        k: v for k, v in given["model"].items() if k in ("vocab", "merges")
    }
    if name == "BertTokenizer":
        model["unk_token"] = _content(settings["unk_token"])
    steps = zip(
        ("normalizer", "pre_tokenizer", "decoder"),
        CLASSES[name].steps(settings, given),
        strict=True,
    )
    return given | dict(steps) | {"model": model, "added_tokens": []}


def _special_tokens(name: str, settings: Json) -> list[Any]:
    """Those that the settings name: each is its text, or has flags too."""
    named = [settings.get(key) for key in _NAMED]
    named += [
        value for key, value in settings.items() if key.endswith("_token") and key not in _NAMED
    ]
    extra = settings.get("extra_special_tokens") or {}
    for by_name in (settings.get("model_specific_special_tokens"), extra):
        named += by_name.values() if isinstance(by_name, dict) else ()
    named += (more := extra if isinstance(extra, list) else settings.get(_LIST) or [])
    if name == "T5Tokenizer" and not more:
        named += [f"<extra_id_{number}>" for number in range(settings["extra_ids"])]
    return [token for token in named if isinstance(token, str | dict)]


def _add_listed(
    tokenizer: Any, source: Source, settings: Json, given: Json, special: list[Any]
) -> None:
    """Tokens that are found whole in a text. A new one gets the next id, so the order counts."""
    contents = [_content(token) for token in special]
    by_id: Any = settings.get("added_tokens_decoder")
    if by_id is None:
        by_id = {
            id: {"content": text, "special": text in contents, "normalized": text not in contents}
            for text, id in source.json("added_tokens.json").items()
        } | {token["id"]: token for token in given["added_tokens"]}
    added = {by_id[id]["content"]: by_id[id] for id in sorted(by_id, key=int)}
    new = [text for text in added if tokenizer.token_to_id(text) is None]
    if new and not source.path(DEFINITION):
        raise _needs_definition(source, f"the added token {listed(new)}")
    named = [_content(settings[key]) for key in _NAMED if settings.get(key)]
    tokenizer.add_tokens([_added(token, text in named) for text, token in added.items()])


def _add_special(tokenizer: Any, special: list[Any], vocab_size: int, *, anew: bool) -> None:
    """With `anew`, each loses the flags that it had."""
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    for token in special:
        text = _content(token)
        # One that the model has no row for could only make transformers fail.
        fits = tokenizer.token_to_id(text) is not None or tokenizer.get_vocab_size() < vocab_size
        if fits and (anew or text not in known):
            tokenizer.add_tokens([_added(text if anew else token, True)])


def _content(token: str | Json) -> str:
    return token if isinstance(token, str) else token["content"]


def _added(token: str | Json, is_special: bool) -> Any:
    from tokenizers import AddedToken

    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    options = {} if isinstance(token, str) else {key: token[key] for key in flags if key in token}
    return AddedToken(_content(token), **options | ({"special": True} if is_special else {}))


def _frame(tokenizer: Any, settings: Json, parts: tuple[str, ...]) -> None:
    """We encode one text at a time. What a pair of texts gets is for an export."""
    from tokenizers.processors import TemplateProcessing

    marks = {part: _content(settings[part] or "") for part in parts if part != "text"}
    single = [marks.get(part, "$A") for part in parts]
    ids = [(text, tokenizer.token_to_id(text)) for text in marks.values()]
    if missing := [part for part, text in marks.items() if tokenizer.token_to_id(text) is None]:
        raise InputError(f"its vocabulary lacks its {listed(missing)}")
    pair = [*single, "$B:1", f"{single[-1]}:1"]
    tokenizer.post_processor = TemplateProcessing(single=single, pair=pair, special_tokens=ids)


def _marks(config: Json, generation: Json, vocab_size: int) -> tuple[int | None, list[int]]:
    """The start id and the end ids. A config may have defaults that lie outside the vocabulary."""
    is_t5, (start, end) = config["model_type"] == "t5", family_of(config).marks
    given = config | {key: value for key, value in generation.items() if value is not None}
    start = given.get("bos_token_id", start)
    if is_t5:
        start = next(id for id in (given.get("decoder_start_token_id"), start, 0) if id is not None)
    end = given.get("eos_token_id", end)
    ends = [id for id in np.ravel([] if end is None else end).tolist() if 0 <= id < vocab_size]
    start = start if start is not None and 0 <= start < vocab_size else None
    if is_t5 and (len(ends) != 1 or start is None):
        raise not_implemented("eos_token_id", end, "a T5 with one, and a decoder_start_token_id")
    return start, ends
