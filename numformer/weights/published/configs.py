"""From a config.json to our config, and back.

Every setting is read, or known not to change the numbers, or refused by its name.
"""

import json
import re
from dataclasses import asdict, replace
from typing import Any

from numformer.model import LanguageModelConfig
from numformer.support.errors import InputError, listed
from numformer.weights.published.families import (
    FAMILIES,
    HARMLESS,
    LAYER_TYPES,
    ONLY,
    ONLY_EMPTY,
    SCALED_ROTARY,
    Family,
)

Settings = dict[str, Any]
_CURES = {"positions=rotary": "positions=learned", "renormalize=": "renormalize=true"}


def family_of(settings: Settings) -> Family:
    if (name := settings.get("model_type")) not in list(FAMILIES):
        raise not_implemented("model_type", name, listed(list(FAMILIES), 9))
    return FAMILIES[name]


def config_from(settings: Settings, *, strict: bool = True) -> Any:
    """Unless it is `strict`, a setting that is unknown or null is passed over."""
    family = family_of(settings)
    left = {n: v for n, v in settings.items() if strict or v is not None or n == "sliding_window"}
    del left["model_type"]
    if left.get("scale_decoder_outputs", False) is None:  # which there means false
        left["scale_decoder_outputs"] = False
    ours = dict(family.fixed)
    for theirs, (name, default) in family.settings.items():
        ours[name] = value = left.pop(theirs, default)
        if name == "activation":
            if value not in list(family.activations):
                raise not_implemented(theirs, value, listed(list(family.activations), 9))
            ours[name] = family.activations[value]
        elif value is None and name in ("num_groups", "window"):
            continue
        elif strict and not _is_like(value, default):
            wanted = {bool: "true or false", int: "a whole number"}.get(type(default), "a number")
            raise InputError(f"its setting {_shown(theirs, value)} should be {wanted}")
    if ours.get("positions") == "rotary":
        ours |= _rotary(left, ours["max_length"], family.rotary_base)
    _fill_in(settings["model_type"], ours, left)
    if strict:
        _check_the_rest(family, left)
    try:
        return family.config(**ours)
    except ValueError as error:
        raise InputError(f"its config.json describes no model that we can build: {error}") from None


def not_implemented(name: str, value: Any, ours: str) -> InputError:
    return InputError(
        f"its setting {_shown(name, value)} is not implemented; we have {ours}. Choose another "
        "model, or run this one in transformers"
    )


def matches(name: str, patterns: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns.split())


def refuse_unknown(settings: Settings, known: str, file: str) -> None:
    if unknown := [name for name in settings if not matches(name, known)]:
        raise InputError(
            f"its {file} has the unknown setting(s) {listed(unknown, 9)}, which may change the "
            "numbers. If you know better, delete them from that file, in a folder of your own"
        )


def _shown(name: str, value: Any) -> str:
    return f"{name}={json.dumps(value)}"


def _is_like(value: Any, default: Any) -> bool:
    if default is None:
        return isinstance(value, int | float | None)
    return type(value) in ((int, float) if type(default) is float else (type(default),))


def _fill_in(family: str, ours: Settings, left: Settings) -> None:
    """The settings that follow from others."""
    if family == "gpt2" and ours["d_ff"] is None:
        ours["d_ff"] = 4 * ours["d_model"]
    if family == "bert":
        ours["embedding_dropout"] = ours["dropout"]
        if ours["class_dropout"] is None:
            ours["class_dropout"] = ours["dropout"]
    if family in ("mistral", "ministral") and (types := left.pop("layer_types", None)):
        if len(types) != ours["num_layers"] or set(types) - {*LAYER_TYPES}:
            raise not_implemented("layer_types", types, f"one of {[*LAYER_TYPES]} for each layer")
        ours["layer_types"] = ",".join(LAYER_TYPES[name] for name in types)
        if "sliding_attention" not in types:
            ours["window"] = None
    if family == "mixtral":
        _only(left, "layer_types", None)
    if family == "t5":
        if ours["num_decoder_layers"] is None:
            ours["num_decoder_layers"] = ours["num_encoder_layers"]
        if ours["scale_output"] is None:
            ours["scale_output"] = ours["tie_embeddings"]
        is_gated = ours["activation"] == "gated_gelu"
        _only(left, "is_gated_act", is_gated)
        _only(left, "dense_act_fn", "gelu_new" if is_gated else "relu")


def _rotary(left: Settings, max_length: int, base: float) -> Settings:
    """As in transformers, the older name comes first, and what is inside before what is outside."""
    older, newer = left.pop("rope_scaling", None), left.pop("rope_parameters", None)
    name, given = ("rope_scaling", older) if older else ("rope_parameters", newer or {})
    outside = {key: left.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in left}
    rest = outside | given
    kind = rest.pop("rope_type", rest.pop("type", "default"))
    ours = {"rotary_base": rest.pop("rope_theta", base)}
    _only(rest, "partial_rotary_factor", 1.0)
    if kind == "llama3":
        rest.setdefault("original_max_position_embeddings", max_length)
        ours |= {field: rest.pop(theirs, None) for theirs, field in SCALED_ROTARY.items()}
    if kind not in ("default", "llama3") or rest or None in ours.values():
        raise not_implemented(name, given, "the types `default` and `llama3`, with their settings")
    return ours


def _only(left: Settings, name: str, ours: Any) -> None:
    if (value := left.pop(name, ours)) != ours:
        raise not_implemented(name, value, f"only {json.dumps(ours)}")


def _check_the_rest(family: Family, left: Settings) -> None:
    for name, value in (ONLY | family.only).items():
        _only(left, name, value)
    if (kinds := set(left.pop("layer_types", None) or ())) - {"full_attention"}:
        raise not_implemented("layer_types", sorted(kinds), "only full_attention")
    for name in ONLY_EMPTY:
        if value := left.pop(name, None):
            raise not_implemented(name, value, "only models without it")
    refuse_unknown(left, f"{HARMLESS} {family.harmless}", "config.json")


def settings_for(config: Any, kind: str) -> tuple[Settings, list[str]]:
    """The config.json of the family that computes the same, and the training settings it lacks."""
    if "delta" in getattr(config, "type_of_each_layer", ()):
        raise InputError("transformers has no model with our delta layers, so it cannot open this")
    lacks: dict[str, list[str]] = {}
    for name in _candidates(config, kind):
        if config.d_model % config.num_heads and name in ("gpt2", "llama", "bert"):
            lacks[name] = [f"num_heads={config.num_heads} with d_model={config.d_model}"]
            continue
        settings = _written(name, config, kind)
        ours, theirs = _effect(config), _effect(config_from(settings))
        differing = [f"{key}={getattr(config, key)}" for key in ours if theirs[key] != ours[key]]
        lacks[name] = [each for each in differing if not re.search("dropout|pool_balance", each)]
        if not lacks[name]:
            return settings, differing
    nearest = min(lacks, key=lambda name: len(lacks[name]))
    cures = (cure for start, cure in _CURES.items() if start in " ".join(lacks[nearest]))
    example = next((f", such as {cure}" for cure in cures), "")
    raise InputError(
        f"transformers has no such model. The nearest is its {nearest}, which has no counterpart "
        f"for {listed(lacks[nearest], 9)}. Train again with another value, by --set{example}"
    )


def _candidates(config: Any, kind: str) -> list[str]:
    if kind == "language model":
        if config.num_experts or config.window:
            return ["mixtral"] if config.num_experts else ["mistral", "ministral"]
        return ["llama", "qwen2", "qwen3"] if config.positions == "rotary" else ["gpt2"]
    return [name for name, family in FAMILIES.items() if kind in family.architectures]


def _written(name: str, config: Any, kind: str) -> Settings:
    family, ours = FAMILIES[name], _effect(config)
    names = {our: their for their, our in reversed(family.activations.items())}
    ours["activation"] = names.get(config.activation, next(iter(family.activations)))
    settings: Settings = {"model_type": name, "architectures": [family.architectures[kind]]}
    settings |= {theirs: ours[field] for theirs, (field, _) in family.settings.items()}
    if name == "ministral":
        types = {our: their for their, our in LAYER_TYPES.items()}
        settings["layer_types"] = [types[each] for each in config.type_of_each_layer]
    if family.fixed.get("positions") == "rotary":  # under the names that every version reads
        settings["rope_theta"] = float(config.rotary_base)
        if config.rotary_factor != 1:
            scaling = {theirs: ours[field] for theirs, field in SCALED_ROTARY.items()}
            settings["rope_scaling"] = {"rope_type": "llama3", **scaling}
    return settings


def _effect(config: Any) -> Settings:
    """Its fields, such that two configs of the same model have the same ones."""
    if not isinstance(config, LanguageModelConfig):
        return asdict(config)
    fields = asdict(replace(config, num_groups=config.groups, head_width=config.width))
    unused = ["num_classes"]  # which the labels give
    if config.positions != "rotary":
        unused.append("rotary_base")
    if config.rotary_factor == 1:
        unused += SCALED_ROTARY.values()
    fields["layer_types"] = config.type_of_each_layer
    if config.num_experts is None:
        unused += ["top_k", "balance", "renormalize", "pool_balance"]
    elif config.renormalize is None:
        fields["renormalize"] = config.top_k > 1
    if config.activation != "gated_silu":
        fields["gated_bias"] = False
    if not config.attention_bias:
        fields["attention_output_bias"] = True
    return {name: None if name in unused else value for name, value in fields.items()}
