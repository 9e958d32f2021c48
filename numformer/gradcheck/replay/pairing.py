"""Finding which array is whose gradient.

An experiment decides: the slopes of the loss along a few directions say what a gradient should
be. But where order or names already say what the author meant, they come first. Otherwise two
gradients that were swapped by mistake would be swapped back here, and pass.
"""

import re
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import numpy as np

from numformer.gradcheck.replay.order import by_order, needed_inputs
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import RESULT, STEP, BadOverride, Tensor, has_shape_of
from numformer.gradcheck.replay.slopes import MATCH, Slopes
from numformer.support.arguments import is_float, is_mask, is_numbers

UNRELATED, SAME_KEY, NAMED_FOR = range(3)  # how closely two names are linked
_AFFIX = r"(d|d_?[lje]_?d|g|grads?|gradients?|delta|nabla)"


class Pairing:
    """`offers` is all that a pass returned or held, and `written` names what backward stored."""

    def __init__(
        self, replay: Replay, slopes: Slopes, offers: dict[str, Any], written: list[str]
    ) -> None:
        self.replay, self.slopes, self.offers, self.written = replay, slopes, offers, written
        self.held = replay.held() if replay.looks_inside else {}
        self.returned = [name for name in offers if name.partition("[")[0] == RESULT]
        self.tensors = [tensor for tensor in replay.tensors if not tensor.parameter]
        self.sources: dict[str, str] = {}  # the result: a tensor's name -> an offer's
        self.in_order: list[str] = []  # the inputs whose gradients were returned in their order
        for name, offer in replay.plan.pairing.items():
            if name not in (names := [tensor.name for tensor in self.tensors]):
                raise BadOverride(f"pairing names {name!r}, but the output depends on {names}")
            if offer and not offers.keys() >= {*str(offer).split(" + ")}:
                raise BadOverride(
                    f"pairing names {offer!r}, but backward gives {self.returned + written}"
                )
            self.sources |= {name: offer} if offer else {}

    def find(self, updated: list[Tensor]) -> None:
        """Pair by one kind of evidence after another. `updated` weights move as in plain SGD."""
        replay, offers = self.replay, self.offers
        if any(re.search(r"\[\D", name) for name in self.returned):  # a dict
            self._take(self.returned, self._is_linked)
        else:
            ordered = by_order(replay, {name: offers[name] for name in self.returned})
            self._take(self.returned, lambda t, n: ordered.get(t.name) == n)
            self.in_order = [name for name in ordered if name not in replay.plan.pairing]
        needed = [replay.float_inputs[i] for i in needed_inputs(replay)]
        self.sources |= {tensor.name: "" for tensor in self._open() if tensor in needed}  # missing

        given = [name for name in self.returned if is_numbers(offers[name])]
        stored = [name for name in self.written if not self._is_only_kept(name)]
        self._take_sums(given + stored)
        self._take(given + stored, lambda t, n: self._link(t, n) == NAMED_FOR and t not in updated)
        self._take(given + self.written, self._is_exact)
        self.sources |= {t.name: STEP + t.name for t in self._open() if t in updated}
        self._take(given + stored, lambda t, n: self._is_linked(t, n) and self._fits(t, n))
        self._take(given + stored, self._is_misshapen)
        # What is left over is wrong, if it is a gradient at all. Only its shape can say whose.
        self._take(list(self.held), self._was_never_filled)
        self._take(given, lambda t, n: self._fits(t, n) and self._may_learn(t))
        first = next(iter(replay.float_inputs.values()), None)
        if replay.plan.methods[1]:  # or all that forward keeps or reports would count too
            unnamed = [n for n in stored if np.ndim(offers[n]) and not self._is_of_a_cache(n)]
            owners = [
                t for t in self.tensors if t is first or t.is_weight and not self._is_state(t)
            ]
            self._take(unnamed, lambda t, n: self._fits(t, n) and t in owners)
            self._take(given, lambda t, _: t.value.ndim > 0 and self._may_learn(t))
        self._take(given + stored, self._is_linked)
        self._take(given, lambda t, n: self._fits(t, n) and (t.value.ndim > 0 or not self.sources))
        in_turn = list(zip(replay.float_inputs.values(), given, strict=False))  # `loss, dw, db`
        self._take(given, lambda t, n: self._fits(t, n) and (t, n) in in_turn)
        self._take(given, lambda t, n: not self.sources and t is first and np.ndim(offers[n]) > 0)

    def _open(self) -> list[Tensor]:
        decided = {*self.sources, *self.replay.plan.pairing}
        return [tensor for tensor in self.tensors if tensor.name not in decided]

    def taken(self) -> list[str]:
        return [name for names in self.sources.values() for name in names.split(" + ")]

    def _take(self, names: list[str], belongs: Callable[[Tensor, str], bool]) -> None:
        """Make the pairs for which `belongs` holds. Where they compete, the best fit wins."""
        pairs = [(t, n) for t in self._open() for n in names if self._is_free(n) and belongs(t, n)]
        if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
            pairs.sort(key=lambda pair: self._misfit(*pair))
        for tensor, name in pairs:
            if tensor in self._open() and self._is_free(name):
                self.sources[tensor.name] = name

    def _take_sums(self, names: list[str]) -> None:
        """A weight that two layers share has a gradient in each, and needs their sum."""
        for tensor in (t for t in self._open() if len(self._aliases(t)) > 1):
            linked = [n for n in names if self._link(tensor, n) and self._fits(tensor, n)]
            parts = {np.asarray(self.offers[name]).tobytes(): name for name in linked}.values()
            total = sum(self.offers[name] for name in parts)
            if len(parts) > 1 and self.slopes.distance(tensor, total) < MATCH:
                self.sources[tensor.name] = " + ".join(parts)

    def _misfit(self, tensor: Tensor, name: str) -> tuple[int, bool, float]:
        """Neighbours come first: `layers.0.dW` goes with `layers.0.W`, whatever it holds."""
        holders = zip(tensor.name.split(".")[:-1], name.split(".")[:-1], strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], holders)))
        unlikeness = self.slopes.unlikeness(tensor, self.offers.get(name))
        return -shared, not self._fits(tensor, name), unlikeness

    def _is_free(self, name: str) -> bool:
        """An array may be kept under several names, and returned too. It is used once."""
        value: Any = self.offers.get(name)
        if name in self.returned or any(self._link(tensor, name) for tensor in self._open()):
            return name not in self.taken()
        return not any(np.array_equal(value, self.offers.get(n, [])) for n in self.taken())

    def _is_exact(self, tensor: Tensor, name: str) -> bool:
        """Is it the true gradient, and not named for another array of the same shape?"""
        rivals = [t for t in self.tensors if self._link(t, name) and self._fits(t, name)]
        if np.size(self.offers[name]) != tensor.value.size or (rivals and tensor not in rivals):
            return False
        offer = self.offers[name]
        return bool(np.any(offer)) and self.slopes.distance(tensor, offer) < MATCH

    def _is_misshapen(self, tensor: Tensor, name: str) -> bool:
        """A gradient that is transposed, or summed over the wrong axes, keeps its total."""
        offer = self.offers[name]
        fitting = [t for t in self._open() if has_shape_of(offer, t.value)]
        if fitting or not np.any(offer) or (name in self.written and not self._link(tensor, name)):
            return False
        return bool(np.isclose(np.sum(offer), self.slopes.total(tensor), 1e-4, 1e-8))

    def _fits(self, tensor: Tensor, name: str) -> bool:
        is_shaped = has_shape_of(self.offers.get(name), tensor.value)
        return is_shaped and not self._is_optimisers(tensor, name)

    def _is_linked(self, tensor: Tensor, name: str) -> bool:
        return self._link(tensor, name) > UNRELATED and not self._is_optimisers(tensor, name)

    def _is_optimisers(self, tensor: Tensor, name: str) -> bool:
        """What is kept beside a weight that has moved is no gradient, unless it is called so."""
        is_moved = tensor.is_weight and np.any(self.offers.get(STEP + tensor.name, 0))
        return bool(is_moved and name not in self.returned and self._link(tensor, name) < NAMED_FOR)

    def _was_never_filled(self, tensor: Tensor, name: str) -> bool:
        value, link = self.offers.get(name), self._link(tensor, name)
        is_blank = value is None or (is_float(value) and not np.any(value))
        is_twin = link and tensor.value.ndim and self._fits(tensor, name)
        is_linked = link == NAMED_FOR or (is_twin and self._is_among_gradients(tensor, name))
        return bool(
            tensor.is_weight and is_blank and is_linked and name not in self.replay.plan.weights
        )

    def _is_among_gradients(self, tensor: Tensor, name: str) -> bool:
        """As `grads.b` is, or `updates.b` beside an `updates.W` that was found to be one.

        `key.b` is only another layer's bias, though it may be 0 too.
        """
        found = [(_holder(weight), _holder(source)) for weight, source in self.sources.items()]
        is_called_so = re.search(rf"\b{_AFFIX}\b|grad|deriv", name.lower())
        return bool(is_called_so) or (_holder(tensor.name), _holder(name)) in found

    def _may_learn(self, tensor: Tensor) -> bool:
        """Masks and one-hot labels come last. So do numbers, where a metric may be returned."""
        if not tensor.value.ndim:
            return self.replay.plan.methods[1] is not None
        return tensor.is_weight or not is_mask(tensor.value)

    def _is_state(self, tensor: Tensor) -> bool:
        """It begins a list that forward adds to, as the first state of a recurrence does."""
        following = tensor.name.removesuffix(".0") + ".1"
        return following in self.offers and following not in self.held

    def _aliases(self, tensor: Tensor) -> list[str]:
        return [n for n, place in self.held.items() if place.value is tensor.value] or [tensor.name]

    def _link(self, tensor: Tensor, offer: str) -> int:
        return max(link(name, offer) for name in self._aliases(tensor))

    def _is_only_kept(self, offer: str) -> bool:
        """It is the upstream gradient, or an array that was put by under its own name."""
        namesakes = [t.value for t in self.tensors if self._link(t, offer) == SAME_KEY]
        kept = self.replay.upstream + ([] if self.replay.plan.methods[1] else namesakes)
        return any(np.array_equal(self.offers[offer], value) for value in kept)

    def _is_of_a_cache(self, offer: str) -> bool:
        """As `dZ` is, if forward keeps a `Z`."""
        return any(link(n, offer) == NAMED_FOR for n in self.offers if n not in self.written)


def _holder(path: str) -> str:
    return path.rpartition(".")[0]


def link(name: str, offer: str) -> int:
    """NAMED_FOR: `W` and `dW`. SAME_KEY: `params.W` and `grads.W`, or `W.data` and `W.grad`."""
    own, other = (["", *re.findall(r"\w+", text.lower())] for text in (name, offer))

    def is_affixed(at: int) -> bool:
        stem = re.escape(own[at].strip("_"))
        pattern = f"_?({_AFFIX}_?{stem}|{stem}_?(grad|gradient))"
        return bool(stem and not stem.isdigit() and re.fullmatch(pattern, other[at]))

    if is_affixed(-1) or (own[-1] == other[-1] and is_affixed(-2)):
        return NAMED_FOR
    if own[-2] and own[:-1] == other[:-1] and re.fullmatch(_AFFIX, other[-1]):
        return SAME_KEY if re.fullmatch("data|v|val(ue)?s?|array", own[-1]) else UNRELATED
    is_numbered = re.fullmatch(rf"{RESULT}\[\d+]", offer)
    return (
        SAME_KEY if own[-1] == other[-1] and own[-2] != other[-2] and not is_numbered else UNRELATED
    )
