"""A program written against a release keeps working: its names, arguments and flags are here."""

import inspect
import json
import pkgutil

import pytest

import numformer as nf
from numformer.cli import build_parser
from tests.builders import DATA, ragged_batch, small_model
from tests.promises.interface import arguments_of, flags_of

every_release = pytest.mark.parametrize(
    "released",
    [
        pytest.param(json.loads(path.read_text(encoding="utf-8")), id=path.parent.name)
        for path in sorted(DATA.glob("releases/*/interface.json"))
    ],
)


def name_of(argument):
    return argument.split(", ", 1)[-1].partition("=")[0] if argument[1:2] == "," else None


def assert_still_takes(function, old):
    """Every call that the arguments `old` allowed must fit `function`, and mean the same."""
    signature, new = inspect.signature(function), arguments_of(function)
    plain = [argument for argument in old if not argument.startswith("*")]
    required = [argument for argument in old if "=" not in argument and argument[1:2] != "*"]
    keywords = [name_of(argument) for argument in required if argument.startswith("*, ")]
    count = sum(argument in plain for argument in required)
    signature.bind(*[None] * count, **dict.fromkeys(keywords))  # nothing new is required
    if any(argument[0] == "*" and argument[1] != "," for argument in new) and old != new:
        # It takes any arguments now, so what they mean needs a test of its own, below.
        by_name = [argument.partition("=")[0] for argument in plain[1:]]
        signature.bind(*[None] * len(plain))
        signature.bind(None, **dict.fromkeys(by_name))
    else:
        assert new[: len(plain)] == plain
    assert {argument for argument in old if argument.startswith("*")} <= set(new)


@every_release
def test_every_name_is_there_with_its_arguments(released):
    for name, arguments in released["names"].items():
        owner, _, member = name.rpartition(".")
        if member not in getattr(pkgutil.resolve_name(owner), "__dataclass_fields__", ()):
            thing = pkgutil.resolve_name(name)
            if arguments is not None:
                assert_still_takes(thing, arguments)


@pytest.mark.parametrize(
    "changed",
    [
        lambda b, a=1, *, c=2: 0,
        lambda a, b=0, *, c=2: 0,
        lambda a, b=1, *, d=2: 0,
        lambda a, b=1, *, c=2, d: 0,
    ],
    ids=["order", "default", "name", "required"],
)
def test_a_changed_signature_would_be_noticed(changed):
    old = arguments_of(lambda a, b=1, *, c=2: 0)
    assert_still_takes(lambda a, b=1, e=0, *, c=2, d=3: 0, old)
    with pytest.raises((AssertionError, TypeError)):
        assert_still_takes(changed, old)


@every_release
def test_every_flag_is_there_and_no_new_one_is_required(released):
    now = flags_of(build_parser())
    commands = {flag.removesuffix(" --help") for flag in released["flags"] if "--help" in flag}
    for flag, old in released["flags"].items():
        assert (now[flag]["values"], now[flag]["default"]) == (old["values"], old["default"]), flag
        assert now[flag]["required"] <= old["required"], flag
        assert set(old["choices"]) <= set(now[flag]["choices"]) or not now[flag]["choices"], flag
    for flag in now.keys() - released["flags"].keys():
        command = flag.partition(" -")[0].partition(" argument ")[0]
        assert not (command in commands and now[flag]["required"]), flag


@pytest.mark.parametrize("method", ["step", "loss"])
@pytest.mark.parametrize("by_position", range(3))
def test_the_trainer_takes_its_batch_by_name(method, by_position):
    model, batch = small_model(), ragged_batch()
    run = getattr(nf.Trainer(model=model, optimizer=nf.SGD(model.parameters(), 0.0)), method)
    named = list(zip(["source_ids", "decoder_input_ids", "target_ids"], batch, strict=True))
    assert run(*batch[:by_position], **dict(reversed(named[by_position:]))) == run(*batch)


def test_a_transformer_takes_the_gradient_of_its_logits_as_rows():
    model, (source, decoder_input, target) = small_model(), ragged_batch()
    criterion, gradients = nf.CrossEntropy(ignore_id=0), []
    for shape in [target.shape, (target.size,)]:
        model.zero_grad()
        logits = model.forward(source, decoder_input)
        criterion.forward(logits.reshape(*shape, -1), target.reshape(shape))
        model.backward(criterion.backward())
        gradients.append(model.source_input.embedding.weight.grad.tolist())
    assert gradients[0] == gradients[1]
