"""nf.intervene: the output that is handed on, and a backward that is true to it."""

from contextlib import ExitStack
from copy import deepcopy

import numpy as np
import pytest

import numformer as nf
from numformer.layers import Recomputed
from numformer.text import RunningTextTokenizer
from tests.builders import one_stack_model

IDS = np.random.default_rng(0).integers(13, size=(2, 5))
HEADS, BLOCK = "blocks.0.attention.attention", "blocks.0"


def first_head_off(heads):
    heads[:, 0] = 0
    return heads


class Squared(nf.Layer):
    def forward(self, y):
        self.remember(y)
        return y * y

    def backward(self, d_new):
        return 2 * self.recall()[0] * d_new


def same_as_before(model):
    """A constant that happens to equal the output is still a constant."""
    with nf.record(model) as calls:
        model.forward(IDS)
    return lambda _: calls[HEADS].output


@pytest.mark.parametrize(
    "make",
    [
        lambda _: first_head_off,
        lambda _: lambda y: y * (np.arange(5) < 3)[:, None],
        lambda _: lambda y: y,
        lambda _: np.zeros_like,
        lambda _: Squared(),
        same_as_before,
    ],
)
@pytest.mark.parametrize("recomputed", [False, True])
def test_backward_is_the_gradient_of_what_ran(make, recomputed):
    model, criterion, rng = one_stack_model(), nf.CrossEntropy(), np.random.default_rng(1)
    change, path = make(model), HEADS
    if recomputed:
        model.blocks[0], path = Recomputed(model.blocks[0]), "blocks.0.layer.attention.attention"
    directions = {p: rng.normal(size=p.value.shape) for p in model.parameters()}

    def loss_after(step):
        for parameter, direction in directions.items():
            parameter.value += step * direction
        return criterion.forward(model.forward(IDS), IDS)

    with nf.intervene(model, {path: change}):
        slope = (loss_after(1e-6) - loss_after(-2e-6)) / 2e-6
        loss_after(1e-6)
        with nf.forward_only():
            model.forward(IDS[:1] if make is not same_as_before else IDS[::-1])
        model.backward(criterion.backward())
    assert sum(np.vdot(p.grad, d) for p, d in directions.items()) == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize(
    "change", [lambda y: 2 * y, lambda y: y + 1, lambda y: y[::-1], lambda y: y - y.mean()]
)
def test_another_function_has_a_forward_and_no_backward(change):
    model = one_stack_model()
    with nf.intervene(model, {BLOCK: change}):
        logits = model.forward(IDS)
        with pytest.raises(RuntimeError, match="`blocks.0` has no backward"):
            model.backward(logits)


@pytest.mark.parametrize("order", [1, -1])
def test_a_recording_sees_the_new_output_whichever_block_is_inside(order):
    model, before = one_stack_model(), one_stack_model().forward(IDS)
    ways = [nf.record(model), nf.intervene(model, {HEADS: first_head_off})][::order]
    with ExitStack() as stack:
        calls = [stack.enter_context(way) for way in ways][::order][0]
        model.backward(model.forward(IDS))
        np.testing.assert_array_equal(deepcopy(model).forward(IDS), before)
    heads = calls[HEADS]
    assert not heads.output[:, 0].any() and heads.d_output[:, 0].any()
    assert not heads.d_inputs[2][:, 0].any() and heads.d_inputs[2][:, 1].any()
    np.testing.assert_array_equal(model.forward(IDS), before)
    assert not {"forward", "backward", "__getstate__"} & {
        *vars(model.blocks[0].attention.attention)
    }


def test_the_inner_block_changes_what_the_outer_one_gave():
    layer = nf.Linear(2, 2, rng=0)
    with nf.intervene(layer, {"": lambda _: [1, 2]}), nf.intervene(layer, {"": lambda y: 3 * y}):
        y = layer.forward(np.ones(2, np.float32))
    assert y.tolist() == [3, 6] and y.dtype == np.float32


def test_a_backward_after_the_block_is_refused():
    model = one_stack_model()
    with nf.intervene(model, {HEADS: first_head_off}):
        logits = model.forward(IDS)
    with pytest.raises(RuntimeError, match="same `nf.intervene` block"):
        model.backward(logits)
    assert not any(parameter.grad.any() for parameter in model.parameters())


def test_text_attention_and_training_are_those_of_the_changed_model():
    tokenizer = RunningTextTokenizer.learn(["the cat sat\n"], 0)
    writer, cut = (
        nf.TextGenerator(one_stack_model(vocab_size=len(tokenizer)), tokenizer) for _ in range(2)
    )
    cut.model.blocks[0].attention.output.weight.value[:4] = 0

    def results(generator):
        trainer = nf.Trainer(generator.model, nf.SGD(generator.model.parameters(), 0), shards=2)
        texts = generator.generate(["the", "a cat"], 30, temperature=0)
        return texts, generator.attention("the cat")[1][1].tolist(), trainer.step(IDS, IDS)

    with nf.intervene(writer.model, {HEADS: first_head_off}):
        changed = results(writer)
    wanted = results(cut)
    assert changed[0] == wanted[0] and results(writer)[2] != pytest.approx(wanted[2])
    for found, right in zip(changed[1:], wanted[1:], strict=True):
        np.testing.assert_allclose(found, right, atol=1e-12)


def test_a_chat_and_a_stream_that_are_under_way_are_changed_too():
    tokenizer = RunningTextTokenizer.learn(["User:\nAssistant:\nthe cat sat"], 0)
    writer = nf.TextGenerator(one_stack_model(vocab_size=len(tokenizer)), tokenizer)
    chat, stream = writer.chat(tokens=3, seed=0), writer.stream("the", 4, seed=0)
    chat.reply("the"), next(stream)
    only_c = 1e9 * (np.arange(len(tokenizer)) == tokenizer.encode("c")[0])
    with nf.intervene(writer.model, {"output": lambda logits: logits + only_c}):
        assert chat.reply("cat") == "".join(stream) == "ccc"


def test_a_layer_that_runs_twice_is_refused_in_backward():
    class Minus(nf.Layer):
        forward = backward = staticmethod(np.negative)

    layer = Minus()
    with nf.intervene(layer, {"": np.zeros_like}):
        d_y = layer.backward(layer.forward(layer.forward(np.ones(3))))
        with pytest.raises(RuntimeError, match="backward twice"):
            layer.backward(d_y)


def test_a_layer_that_is_given_follows_the_models_mode():
    model = one_stack_model().eval()
    with nf.intervene(model, {BLOCK: nf.layers.Dropout(0.5, rng=0)}):
        np.testing.assert_array_equal(model.forward(IDS), one_stack_model().forward(IDS))


def test_a_translator_can_be_given_another_sentences_memory():
    translator = nf.load()
    with nf.record(translator.model) as calls:
        wanted = translator.translate(["A cat runs."])
    with nf.intervene(translator.model, {"encoder": lambda y: 0 * y + calls["encoder"].output[:1]}):
        assert (
            translator.translate(["A dog runs."]) == wanted != nf.load().translate(["A dog runs."])
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"block.0": np.zeros_like}, "no layer at `block.0`. Is it `blocks.0`"),
        ({BLOCK: np.zeros(3)}, "`blocks.0` needs a function"),
        ({BLOCK: Squared}, "`blocks.0` needs a function"),
        ({BLOCK: lambda y: y[0]}, r"`blocks.0` has the shape \(2, 5, 12\).*\(5, 12\)"),
        ({BLOCK: lambda y: y.fill(0)}, "`blocks.0`.*returned None"),
        (dict.fromkeys([BLOCK, HEADS], Squared()), "is in use already"),
        ({BLOCK: nf.layers.MixtureOfExperts(12, 2, 3, 2)}, "has an extra_loss"),
        ([BLOCK], "a Layer and a dict"),
    ],
)
def test_a_wrong_path_or_shape_is_refused_by_name(changes, message):
    model = one_stack_model()
    with pytest.raises(ValueError, match=message), nf.intervene(model, changes):
        model.forward(IDS)
    assert not nf.recording.is_recorded(model)
