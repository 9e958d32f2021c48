"""What the names in someone's code say. docs/gradient-checks.md gives these rules to the user."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import product

Key = tuple[tuple[str, ...], tuple[str, ...]]  # a path's words, sorted; and its indices, in order


def _ending_in(pattern: str) -> Callable[[str], bool]:
    """A test of a path's last name, such as the `W` of `layers.0.W` or of `params['W'][2]`."""
    compiled = re.compile(rf"(.*\W)?_*({pattern})(\W+\d+)*\W*", re.IGNORECASE)
    return lambda path: bool(compiled.fullmatch(path))


# Backward's parameters.
is_upstream = _ending_in(
    r"d(?!ata|im|il|ep|ro|ty|eca)\w*|g[yz]?\d*|\w*(grad|delta|upstream|error)\w*"
)
is_cache = _ending_in(r"(?!d_|dc[ot]|dmem|.*grad)\w*(cache|saved|ctx|context|memo|tape)\w*")
is_output = _ending_in(
    r"(?!.*(grad|delta|error))([ysp]|out\w*|probs?|act\w*|sig\w*|soft\w*|result|y_?(pred|hat))"
)
is_rate = _ending_in(r"lr|(l_?|learn(ing)?_?)?rate|eta|alpha|step_?size")

# Arrays that the output depends on.
is_weight = _ending_in(
    r"(\w+_)?[wb]([a-z]{0,2}|_\w+)\d*"
    r"|(?!class|sample|pos_w)\w*(weight|bias|kernel|gain|gamma|beta|theta|embedding)(e?s)?_?\d*"
)
is_single_weight = _ending_in(r"(w|b|bias)\d*")  # any other plain number is a setting
is_prediction = _ending_in(r"p|out(put)?s?|\w*(pred|hat|logit|score|prob|recon)\w*")
is_label = _ending_in(
    r"(?![wb]_)(\w*(mask|target|label|one_?hot|truth|noise|reward|advantage)s?\d*|(\w+_)?(true|gt)"
    r"|(target|true|teacher)_(prob|dist|logit|value)\w*|(running|moving)_\w+|y_(train|batch)"
    r"|(class|sample|pos)_?weights?|(\w+_)?ema(_\w+)?"
    r"|eps(ilon)?|pe|pos\w*_enc\w*|cos|sin|\w*freqs?|adj\w*|expected|actual)"
)
is_mask = _ending_in(r"\w*(mask|hide)\w*")
is_state = _ending_in(r"(\w+_)?([hcs]|state|hidden|cell|memory|mean|var(iance)?|std)(_\w+)?")
is_y = _ending_in("[yt]|ys")
is_x = _ending_in(r"x(s|_train|_batch)?|data|features|inputs?")

# Settings, and methods.
is_strength = _ending_in(r"\w*(reg|lam|decay|scale|l2|coef)\w*")
is_mode = _ending_in(r"(is_)?train(ing)?(_?fla?g|_mode)?")
is_clearing = _ending_in(r"(zero|flush|clear|reset)_?(grad|gradient|cache)s?")
is_drop_rate = _ending_in(r"p|\w*(drop|keep|rate|ratio)\w*")
is_ignored = _ending_in(r"(pad|ignore)\w*")

_AFFIXES = [r"grad(?:ient)?s?(.*)", r"(.*)grad(?:ient)?s?", r"(?:nabla|deriv(?:ative)?s?)(.*)"]
_AFFIXES += [r"d[lje]d(.+)", r"[dg](.*)"]
_FILLERS = {"", "self", "result", "param", "params", "parameters", "data", "value"}


def _parts(path: str) -> list[str]:
    return [part.replace("_", "") for part in re.findall(r"\w+", path)]


def _key(parts: list[str] | tuple[str, ...]) -> Key:
    words = sorted(part for part in parts if part not in _FILLERS and not part.isdigit())
    return tuple(words), tuple(part for part in parts if part.isdigit())


@lru_cache(maxsize=4096)
def owners(gradient: str) -> set[Key]:
    """Whose gradient this name can mean: `dW`, `grad_W`, `grads.W` and `W.grad` all mean `W`."""
    parts = _parts(gradient)[-8:]
    stems = [[m[1] for a in _AFFIXES if (m := re.fullmatch(a, p, re.IGNORECASE))] for p in parts]
    if gradient.startswith("result[") and "'" in gradient:  # a returned dict needs no affix
        stems[0] = [""]
        stems[1] += [""] if parts[1].isdigit() else []  # its place in a returned tuple
    choices = product(*([part, *others] for part, others in zip(parts, stems, strict=True)))
    return {_key(choice) for choice in choices if list(choice) != parts}


def is_named_for(gradient: str, name: str) -> bool:
    return _key(_parts(name)[-8:]) in owners(gradient)


def is_short_for(gradient: str, name: str) -> bool:
    """As `dW` is for `weights`, and `grad` for anything."""
    words, indices = _key(_parts(name.lower()))
    return any(
        indices == theirs and all(any(w.startswith(stem.lower()) for w in words) for stem in stems)
        for stems, theirs in owners(gradient)
    )
