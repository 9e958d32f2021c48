"""What a pairing leaves uncompared, though a reader would expect it; and what was assumed."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from numformer.gradcheck.replay import calling, names
from numformer.gradcheck.replay.data import is_data, is_label
from numformer.gradcheck.replay.pairing import Pairing
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import RESULT, STEP, Gap, Tensor, has_shape_of
from numformer.gradcheck.replay.slopes import is_gradient_of
from numformer.gradcheck.replay.weights import matters
from numformer.support.arguments import is_float, is_ids, is_mask, is_numbers, leaves, named_leaves
from numformer.support.errors import listed


def without_gradient(pairing: Pairing) -> list[Tensor]:
    """The arrays that have none, and that are no part of one that has."""
    paired = [t.value for t in pairing.replay.tensors if t.parameter or t.name in pairing.sources]
    return [t for t in pairing.open() if not any(np.shares_memory(t.value, v) for v in paired)]


def gaps_in(pairing: Pairing, result: Any) -> Iterator[Gap]:
    replay, offers = pairing.replay, pairing.offers
    returned = [name for name in pairing.spare(pairing.returned) if is_numbers(offers[name])]
    learns = any(t.name in pairing.sources or t in pairing.moved for t in replay.weights)
    learns |= any(
        has_shape_of(offers[n], t.value) for n in returned for t in replay.weights if t.value.ndim
    )

    def is_expected(tensor: Tensor) -> bool:
        if tensor.name in pairing.places:  # it got a None
            return not is_label(replay, tensor)
        is_state = tensor.name in pairing.kept and names.is_state(tensor.name)
        is_constant = tensor.place and replay.is_global(tensor.place) and not learns
        return tensor in pairing.moved or not (is_state or is_constant or is_data(replay, tensor))

    left = without_gradient(pairing)
    missing = list(filter(is_expected, left))
    unused = [name for name in returned if replay.method(1) and np.any(offers[name])]
    spare, found = returned + pairing.spare(pairing.written), {}
    for tensor in left if unused else missing:
        for name in [name for name in spare if is_gradient_of(replay, tensor, offers[name])][:1]:
            found[tensor.name] = spare.pop(spare.index(name))
    for tensor in (tensor for tensor in missing if tensor.name not in found):  # it may be wrong
        alike = [n for n in returned if n in spare and has_shape_of(offers[n], tensor.value)]
        found |= {tensor.name: spare.pop(spare.index(alike[0]))} if alike else {}
    if found:
        text = f"Neither order nor names say which array is the gradient of {listed(list(found))}."
        yield Gap(text, found)
    for name, value in zip(replay.names, replay.values, strict=True):
        offer = None if name in pairing.told else offers.get(pairing.places.get(name, ""))
        if is_ids(value) and has_shape_of(offer, value) and np.any(offer):
            text = f"`{name}` holds whole numbers, and gets a gradient."
            yield Gap(f"{text} Give `{name}.astype(float)`.", {name: None})
    missing = [tensor for tensor in missing if tensor.name not in found]
    if moved := [tensor.name for tensor in missing if tensor in pairing.moved]:
        text = f"Backward changes {listed(moved)}, but not by plain SGD at a known rate."
        yield Gap(f"{text} {_keep(moved[0])}", dict.fromkeys(moved))
    if absent := [tensor for tensor in missing if tensor.name not in moved]:
        text = f"No gradient was found for {listed([tensor.name for tensor in absent], 8)}."
        cure = _keep(absent[-1].name) if absent[-1].is_weight else "Return it from backward."
        yield Gap(f"{text} {cure}", dict.fromkeys(tensor.name for tensor in absent))
    if unused := [name for name in unused if name not in found.values()]:
        text = f"Backward returns {listed(unused)}, which is no known array's gradient."
        yield Gap(text, dict.fromkeys(unused))
    for name, rivals in pairing.rivals.items():
        text = f"{listed(rivals)} are named as the gradient of `{name}`, and they differ."
        yield Gap(f"{text} An optimiser may be reading the wrong one.", {name: rivals[0]})
    yield from _in_the_outputs(replay, result)
    yield from _in_the_update(pairing)
    yield from _without_effect(pairing)


def _keep(name: str) -> str:
    return f"Keep the gradient in an attribute, such as `self.d{name.rpartition('.')[2]}`."


def _unused_outputs(replay: Replay, result: Any) -> dict[str, Any]:
    """Those that backward is told nothing of."""
    reading = replay.plan.reading
    assert reading
    paths = [*reading.outputs, *(role.key for role in reading.roles if role.kind == "output")]
    used = leaves([calling.part(result, path) for path in paths])
    outputs = named_leaves("output", result) if replay.method(1) else {}
    return {n: y for n, y in outputs.items() if is_float(y) and all(y is not u for u in used)}


def _in_the_outputs(replay: Replay, result: Any) -> Iterator[Gap]:
    """Attention's weights are returned only for show, as is all that comes beside a loss."""
    for name, y in _unused_outputs(replay, result).items() if not replay.is_loss else []:
        is_for_show = np.ndim(y) and np.allclose(np.sum(y, -1), 1)
        is_cache = name.count("[") > 1 or any(np.array_equal(y, x.value) for x in replay.tensors)
        if not (is_for_show or is_cache or is_mask(y) or name in replay.plan.pairing):
            yield Gap(f"Backward takes no gradient for `{name}`.", {name: None})


def _in_the_update(pairing: Pairing) -> Iterator[Gap]:
    """Backward keeps a gradient and also takes a step. Then the step must go downhill."""
    offers = pairing.offers
    for tensor in pairing.replay.weights if pairing.moved else []:
        source = pairing.sources.get(tensor.name, "")
        gradient, step = offers.get(source, ()), offers.get(STEP + tensor.name, 0)
        is_kept = tensor.name not in pairing.told and has_shape_of(gradient, tensor.value)
        most = np.linalg.norm(gradient) * np.linalg.norm(step) if is_kept else 0
        if is_kept and np.abs(gradient).max() > 1e-9 and np.vdot(gradient, step) <= 0.3 * most:
            text = f"Backward updates weights, but does not move `{tensor.name}` downhill."
            yield Gap(text, {tensor.name: source})


def _without_effect(pairing: Pairing) -> Iterator[Gap]:
    """A gradient is worked out for a weight that forward never uses."""
    used = [tensor.value for tensor in pairing.tensors]
    filled = [name for name in pairing.spare(pairing.written) if np.any(pairing.offers[name])]
    for name, (_, _, value) in pairing.held.items():
        is_idle = is_float(value) and not any(value is each for each in used)
        if is_idle and names.is_weight(name) and name not in (*pairing.kept, *pairing.told):
            for offer in (offer for offer in filled if names.is_named_for(offer, name)):
                text = f"`{offer}` is not zero, but the output does not depend on `{name}`."
                yield Gap(text, {name: None})


def unchecked(pairing: Pairing, result: Any) -> list[str]:
    """Arrays without a gradient, spare results, and outputs that backward is not told of."""
    replay, arrays = pairing.replay, [t for t in without_gradient(pairing) if t.value.ndim]
    return [
        *(t.name for t in arrays if t.is_weight or matters(replay, t)),
        *(name for name, offer in pairing.told.items() if not offer),
        *(name for name in pairing.spare(pairing.returned) if is_numbers(pairing.offers[name])),
        *(name for name in _unused_outputs(replay, result) if name not in pairing.told),
    ]


def about_the_call(replay: Replay) -> Iterator[str]:
    """How backward is called, unless that goes without saying."""
    assert replay.plan.reading
    roles, said = replay.plan.reading.roles, []
    inputs = calling.argument_names(replay.method(0), len(replay.inputs))
    parameters = calling.argument_names(replay.method(1), len(roles)) if roles else []
    for name, (kind, key) in zip(parameters, roles, strict=True):
        if kind == "input" and name != inputs[key] and name.isidentifier():
            said.append(f"`{name}` is `{inputs[key]}`")
        elif kind == "rate":
            said.append(f"`{name}` is {replay.rates[name]}")
        elif kind == "output" or (kind == "upstream" and (key or len(roles) > 1)):
            what = f"`output{calling.spelled(key)}`" if key else "the output"
            said.append(f"`{name}` is {'the gradient of ' if kind == 'upstream' else ''}{what}")
    if said and not (replay.is_strict or replay.plan.backward_gets):
        yield f"In backward, {', '.join(said)}."


def about_the_pairs(pairing: Pairing) -> Iterator[str]:
    replay = pairing.replay
    is_plain = replay.is_strict or len(replay.arrays) < 2
    said = {n: source for n, source in pairing.sources.items() if source}
    in_order = [n for n in replay.names if n in said and said[n] == pairing.places.get(n)]
    said = {n: s for n, s in said.items() if n not in in_order or (s == RESULT and not is_plain)}
    if pairs := [
        f"`{n}` with {'its step' if s == STEP + n else f'`{s}`'}" for n, s in said.items()
    ]:
        yield f"Paired {', '.join(pairs)}."
