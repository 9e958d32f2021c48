"""Which array is whose gradient: by the user's word, by order and by name, and never by its values.

Values would let a mistake choose the reading under which it is right.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from numformer.gradcheck.replay import names
from numformer.gradcheck.replay.data import is_data, is_target
from numformer.gradcheck.replay.order import by_order
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import (
    STEP,
    BadOverride,
    Tensor,
    has_shape_of,
    is_returned,
)
from numformer.support.arguments import is_numbers


class Pairing:
    """`offers` is all that a pass returned or held. Forward stored `kept`; backward, `written`."""

    def __init__(
        self, replay: Replay, offers: dict[str, Any], kept: list[str], written: list[str]
    ) -> None:
        self.replay, self.offers, self.kept = replay, offers, kept
        self.held = replay.held() if replay.looks_inside else {}
        self.returned = list(filter(is_returned, offers))
        self.tensors = [tensor for tensor in replay.tensors if not tensor.parameter]
        self.weights = [tensor for tensor in self.tensors if tensor.is_weight]
        self.moved = [
            t for t in self.weights if t.name not in kept and np.any(offers.get(STEP + t.name))
        ]
        others = {*self.returned, *(name for t in self.weights for name in self._aliases(t))}
        self.stored = [name for name in offers if name not in others and not name.startswith(STEP)]
        self.written = [name for name in written if name not in others]
        self.told = replay.plan.pairing
        self.sources = {name: offer for name, offer in self.told.items() if offer}  # the result
        self.places: dict[str, str] = {}  # what stands in each array's place, if only a None
        self.rivals: dict[str, list[str]] = {}  # arrays that differ, all named for one weight
        known = [tensor.name for tensor in replay.tensors]
        for name, offer in self.told.items():
            is_known = name in (known if offer else [*known, *replay.names, *offers])
            if not (is_known or name.startswith("output[") and not offer):
                raise BadOverride(f"pairing names {name!r}, but the output depends on {known}")
            if offer and not offers.keys() >= {*str(offer).split(" + ")}:
                given = self.returned + self.written
                raise BadOverride(f"pairing names {offer!r}, but backward gives {given}")

    def find(self) -> None:
        keyed = [name for name in self.returned if "'" in name]  # in a dict
        self._take(keyed, self._is_named_for)
        plain = {n: self.offers[n] for n in self.spare(self.returned) if n not in keyed}
        if len(plain) == 1 and next(iter(plain.values())) is None:  # there is no `return`
            plain = {}
        self.places = by_order(
            self.replay, [t for t in self.tensors if t.name not in self.sources], plain
        )
        for tensor in self.open():
            if plain.get(self.places.get(tensor.name, "")) is not None:
                self.sources[tensor.name] = self.places[tensor.name]
        for tensor in (tensor for tensor in self.weights if tensor.name not in self.told):
            self._take_stored(tensor, [n for n in self.stored if self._is_named_for(tensor, n)])
        self._take(self.written, self._is_named_for)
        # `dW` is for `weights` too, and for a `kernel` beside it if nothing else has that shape.
        self._take(keyed + self.written, self._is_short_for)
        self._take(self.written, self._is_beside)

    def open(self) -> list[Tensor]:
        return [t for t in self.tensors if t.name not in self.sources and t.name not in self.told]

    def spare(self, offers: list[str]) -> list[str]:
        """Those that are no one's gradient so far."""
        taken = [name for each in self.sources.values() for name in each.split(" + ")]
        return [name for name in offers if name not in (*taken, *self.places.values(), *self.told)]

    def _is_named_for(self, tensor: Tensor, offer: str) -> bool:
        return any(names.is_named_for(offer, alias) for alias in self._aliases(tensor))

    def _take(self, offers: list[str], belongs: Callable[[Tensor, str], bool]) -> None:
        """Make the pairs for which `belongs` holds, and in which neither side has another match."""
        free = [name for name in self.spare(offers) if is_numbers(self.offers[name])]
        pairs = [(t.name, name) for t in self.open() for name in free if belongs(t, name)]
        for name, offer in pairs:
            if sum(name == one or offer == other for one, other in pairs) == 1:
                self.sources[name] = offer

    def _take_stored(self, tensor: Tensor, named: list[str]) -> None:
        """All that is named for a weight must agree. But one that layers share needs their sum."""
        arrays = [
            self.held[n].value for n in named if n in self.held and np.ndim(self.held[n].value)
        ]
        named += [n for n, place in self.held.items() if any(place.value is a for a in arrays)]
        filled = [name for name in named if np.any(self.offers[name])]
        blank = [name for name in named if name not in filled and self.offers[name] is not None]
        if any(self.offers[name] is None for name in named):
            self.places.setdefault(tensor.name, "")
        if tensor in self.moved:  # its gradient may have been cleared after the step
            blank = []
        if is_shared := len(self._aliases(tensor)) > 1 and not blank:
            filled = [n for n in filled if n.count(".") == min(f.count(".") for f in filled)]
        elif tensor.name in self.sources:
            filled.append(self.sources[tensor.name])
        distinct: dict[bytes, str] = {}
        for name in filled + blank:
            distinct.setdefault(np.ravel(self.offers[name]).astype(float).tobytes(), name)
        if found := list(distinct.values()):
            self.sources[tensor.name] = " + ".join(found if is_shared else found[:1])
            self.rivals |= {tensor.name: found} if found[1:] and not is_shared else {}

    def _aliases(self, tensor: Tensor) -> list[str]:
        if tensor.is_weight:
            return [n for n, p in self.held.items() if p.value is tensor.value] or [tensor.name]
        usual = ["x", "input", "inputs"] if tensor is self.tensors[0] else []
        key = tensor.name.partition("[")[2] if "'" in tensor.name else tensor.name
        return [tensor.name, key, *(name for name in usual if name not in self.replay.names)]

    def _fits(self, tensor: Tensor, offer: str) -> bool:
        return has_shape_of(self.offers[offer], tensor.value)

    def _is_short_for(self, tensor: Tensor, offer: str) -> bool:
        is_short = any(names.is_short_for(offer, alias) for alias in self._aliases(tensor))
        may_be_meant = is_returned(offer) or (tensor.is_weight and self._is_new(offer))
        may_be_meant &= self._fits(tensor, offer) and not is_target(self.replay, tensor)
        return is_short and may_be_meant

    def _is_beside(self, tensor: Tensor, offer: str) -> bool:
        is_near = offer.rpartition(".")[0] == tensor.name.rpartition(".")[0]
        is_open = tensor.is_weight and tensor not in self.moved and not is_data(self.replay, tensor)
        is_gradient = names.is_upstream(offer) and self._is_new(offer)
        return is_near and is_open and is_gradient and self._fits(tensor, offer)

    def _is_new(self, offer: str) -> bool:
        """Not the upstream gradient, nor a returned one that was also kept."""
        old = [*self.replay.upstream, *(self.offers[name] for name in self.returned)]
        return not any(np.array_equal(self.offers[offer], each) for each in old)
