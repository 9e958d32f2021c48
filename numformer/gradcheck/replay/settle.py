"""Finding the output, the weights, the way to call backward, and where its gradients are."""

from dataclasses import replace
from typing import Any

import numpy as np

from numformer.gradcheck.replay import calling, gaps, updates, weights
from numformer.gradcheck.replay.calling import Reading, Role, Unusable
from numformer.gradcheck.replay.data import is_data
from numformer.gradcheck.replay.pairing import Pairing
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import STEP, BadOverride, Plan
from numformer.support.arguments import copied, is_float, is_mask, leaves


def settle(replay: Replay, rng: np.random.Generator) -> None:
    """Complete `replay.plan`, and leave the weights that have gradients off their first values."""
    replay.freeze()
    _find_the_output(replay)
    weights.let_it_build_its_weights(replay)
    replay.rewind()
    arrays = {id(place.value): place.value for place in weights.float_arrays(replay).values()}
    unmoved = [(array, array.copy()) for array in arrays.values()]
    for array in arrays.values():  # a weight of zero would hide all that come before it
        if not is_mask(array) or len(np.unique(array)) < 2:
            weights.move_off_start(array, rng, signs=[1])  # it may be a variance
    replay.freeze()
    found = tuple(weights.those_that_matter(replay, replay.held()))

    def adopt(plan: Plan) -> None:
        """All that is no weight in this plan gets its first values back."""
        replay.rewind()
        replay.plan = plan
        replay.find_weights()
        for array, values in unmoved:
            if not any(np.shares_memory(array, weight.value) for weight in replay.weights):
                array[...] = values
        replay.freeze()

    adopt(replace(replay.plan, weights=found))
    plan = _paired(replay, rng)
    adopt(replace(plan, weights=tuple(name for name in found if name in plan.sources)))


def _find_the_output(replay: Replay) -> None:
    result = replay.forward(*replay.current_inputs())
    if result is None and not replay.is_strict and not replay.plan.output:
        for name in (name for name in ("output", "out") if hasattr(replay.layer, name)):
            said = *replay.plan.assumed, f"Forward returns nothing, so `{name}` is its output."
            replay.plan = replace(replay.plan, output=f"self.{name}", assumed=said)
            return
    if not calling.floats_in(result, [()]):
        found = getattr(result, "dtype", type(result).__name__)
        cure = 'If it keeps its output, say where, as in `output="self.state.h"`.'
        if isinstance(result, np.ndarray | np.generic):
            cure = "Convert whole numbers with `.astype(float)`."
        raise Unusable(f"forward must return floating-point numbers, but it gave {found}. {cure}")


def arguments(replay: Replay, result: Any) -> dict[str, Role]:
    """What backward can be given, by the names that `backward_gets` has for it."""
    inputs = calling.argument_names(replay.method(0), len(replay.inputs))
    known = {name: Role("input", position) for position, name in enumerate(inputs)}
    known |= {name: Role("option", name) for name in replay.options}
    known |= {name: Role("rate", name) for name in replay.rates}
    items = calling.items_of(result)
    leading = [(slice(len(items) - 1),)] if len(items) > 2 and isinstance(result, tuple) else []
    for path in [(), *items[:12], *leading, *calling.items_of(result, items[0])[:12]]:
        known[f"d_output{calling.spelled(path)}"] = Role("upstream", path)
        known[f"output{calling.spelled(path)}"] = Role("output", path)
    return known


def _reading(replay: Replay, result: Any) -> Reading:
    if not (backward := replay.method(1)):
        if any(map(callable, leaves(result))):
            raise Unusable(
                "Forward returns its own backward. Write "
                "`nf.check_function(forward, lambda d_y, cache: cache(d_y), x)`."
            )
        return Reading((), calling.main_output(result, loss_first=True))
    known, told = arguments(replay, result), replay.plan.backward_gets
    if told is None:
        named = {name: known[name] for name in replay.keywords[1]}
        if not replay.is_strict:
            named |= {name: role for name, role in known.items() if role.kind in ("input", "rate")}
        return calling.reading_of(backward, result, named, replay.is_strict)
    known |= {name: Role("attribute", name) for name in told if str(name).startswith("self.")}
    if isinstance(told, str) or not known.keys() >= {*told}:
        raise BadOverride(f"backward_gets must be a tuple of 'self.name', or of: {list(known)}")
    return Reading(tuple(known[name] for name in told), calling.main_output(result))


def _paired(replay: Replay, rng: np.random.Generator) -> Plan:
    """Make a pass, and say in the plan which of the things that it gave are whose gradients."""
    result = copied(replay.forward(*replay.current_inputs()))
    replay.plan = plan = replace(replay.plan, reading=_reading(replay, result))
    replay.plan = plan = replace(plan, assumed=(*plan.assumed, *gaps.about_the_call(replay)))
    replay.aim(result, rng)
    pairing, said = _first_look(replay), []
    pairing.find()
    stepped = [tensor for tensor in pairing.open() if tensor in pairing.moved]
    if stepped and (rate := updates.learning_rate(replay)):
        plain = updates.by_plain_sgd(replay, stepped, rng)
        pairing.sources |= {tensor.name: STEP + tensor.name for tensor in plain}
        said = [f"A step is `{rate[0]}` times the gradient."] if plain else []
        plan = replace(plan, rate=rate[1])
    if replay.is_strict and not replay.is_loss:  # a gradient that it lacks breaks our rules
        inputs = [tensor for tensor in pairing.open() if not tensor.is_weight]
        pairing.sources |= {t.name: "" for t in inputs if not is_data(replay, t)}
    return replace(
        plan,
        sources=pairing.sources,
        gaps=tuple(gaps.gaps_in(pairing, result)),
        unchecked=tuple(gaps.unchecked(pairing, result)),
        assumed=(*plan.assumed, *gaps.about_the_pairs(pairing), *said),
    )


def _first_look(replay: Replay) -> Pairing:
    """A pass, with an eye on what each half of it stores."""
    seen: list[dict[str, tuple[Any, Any]]] = []

    def look() -> None:
        held = replay.held() if replay.looks_inside else {}
        seen.append({n: (p.value, copied(p.value)) for n, p in held.items() if is_float(p.value)})

    def changed(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
        pairs = ((name, *now[name], *then.get(name, (None, None))) for name in now)
        return [name for name, new, is_, old, was in pairs if new is not old or np.any(is_ != was)]

    replay.rewind()
    look()
    made = replay.run(between=look if replay.method(1) else None)
    look()
    replay.rewind()
    kept = changed(*seen[:2]) if replay.method(1) else []
    return Pairing(replay, made.offers, kept, changed(*seen[-2:]))
