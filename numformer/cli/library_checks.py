"""Gradient checks of the library's own components: what `numformer gradcheck` runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from numformer import layers, model
from numformer.core import Array, Layer, Seed
from numformer.gradcheck.cases import Case, case, check_file
from numformer.gradcheck.report import Report
from numformer.support.errors import InputError


@dataclass(frozen=True)
class Sizes:
    """By default no axis has size 1 and no two are equal, since either can hide a mistake."""

    batch: int = 2
    source: int = 5
    target: int = 4
    heads: int = 2
    head_width: int = 3
    d_ff: int = 7
    vocab: int = 9
    depth: int = 2


class Bench:
    """Makes the inputs and masks for one set of sizes. Dropout is on, and there is padding."""

    def __init__(self, sizes: Sizes | None = None, seed: Seed = 0) -> None:
        self.sizes = sizes = sizes or Sizes()
        self.rng = np.random.default_rng(seed)
        self.width = sizes.heads * sizes.head_width
        self.source_ids, self.target_ids = self._ids(sizes.source), self._ids(sizes.target)
        self.source = self.normal(sizes.batch, sizes.source, self.width)
        self.target = self.normal(sizes.batch, sizes.target, self.width)
        self.hide_source = layers.padding_mask(self.source_ids)
        self.hide_future = layers.look_ahead_mask(sizes.target)

    def narrowed(self, **changes: int) -> "Bench":
        """For a stack of layers that are each checked at full width: what is left is its wiring."""
        head_width, target = min(self.sizes.head_width, 2), min(self.sizes.target, 3)
        return Bench(replace(self.sizes, head_width=head_width, target=target, **changes), self.rng)

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape)

    def _ids(self, length: int) -> Array:
        ids = self.rng.integers(1, self.sizes.vocab, (self.sizes.batch, length))
        ids[:, 0] = ids[0, 0]  # a repeated id
        ids[-1, length // 2 + 1 :] = 0  # padding
        return ids

    def per_head(self, length: int, width: int) -> Array:
        return self.normal(self.sizes.batch, self.sizes.heads + 1, length, width)

    def heads(self) -> layers.MultiHeadAttention:
        return layers.MultiHeadAttention(self.width, self.sizes.heads, dropout=0.2, rng=self.rng)

    def config(self, **choices: Any) -> model.TransformerConfig:
        sizes = self.sizes
        return model.TransformerConfig(
            source_vocab_size=sizes.vocab,
            target_vocab_size=sizes.vocab,
            d_model=self.width,
            num_heads=sizes.heads,
            d_ff=sizes.d_ff,
            num_encoder_layers=sizes.depth,
            num_decoder_layers=sizes.depth,
            dropout=0.2,
            attention_dropout=0.1,
            feed_forward_dropout=0.1,
            max_length=max(sizes.source, sizes.target) + 2,
            **choices,
        )


def _attention(b: Bench) -> Case:
    query = b.per_head(b.sizes.target, b.width)
    key, value = b.per_head(b.sizes.source, b.width), b.per_head(b.sizes.source, b.sizes.d_ff)
    layer = layers.ScaledDotProductAttention(0.2, rng=b.rng)
    return case(layer, query, key, value, hide=b.hide_source)


def _add_norm(b: Bench, arrangement: type[layers.PostNorm | layers.PreNorm]) -> Case:
    layer = arrangement(layers.CrossAttention(b.heads()), b.width, dropout=0.2, rng=b.rng)
    return case(layer, b.target, b.source, hide=b.hide_source)


def _decoding(b: Bench, layer: Layer) -> Case:
    return case(layer, b.target, b.source, hide=b.hide_future, hide_memory=b.hide_source)


def _encoder(b: Bench) -> Case:
    return case(model.Encoder(b.config(norm="pre"), rng=b.rng), b.source, hide=b.hide_source)


def _decoder(b: Bench) -> Case:
    return _decoding(b, model.Decoder(b.config(), rng=b.rng))


def whole_model(b: Bench, **choices: Any) -> Case:
    return case(model.Transformer(b.config(**choices), b.rng), b.source_ids, b.target_ids)


def one_stack(b: Bench, cls: Any, **choices: Any) -> Case:
    """One narrow block, whose layers are each checked at full width."""
    is_bert = cls is not model.LanguageModel
    sizes: dict[str, Any] = {"d_model": 4, "num_heads": 2, "d_ff": 3, "num_layers": 1}
    sizes |= {"vocab_size": b.sizes.vocab, "max_length": b.sizes.source}
    config = model.BertConfig if is_bert else model.LanguageModelConfig
    layer = cls(config(**sizes | choices), b.rng)
    segments = {"segment_ids": b.source_ids % 2} if is_bert else {}
    return case(layer, b.source_ids, hide=b.hide_source, **segments)


def _grouped_query(b: Bench) -> Case:
    options: Any = {"head_width": 2, "rotary_base": 9.0, "dropout": 0.2, "rng": b.rng}
    heads = layers.GroupedQueryAttention(
        b.sizes.head_width, 2 * b.sizes.heads, b.sizes.heads, **options
    )
    query, key, value = (x[..., : b.sizes.head_width] for x in (b.target, b.source, -b.source))
    return case(heads, query, key, value, hide=b.hide_source)


def _biased_attention(b: Bench) -> Case:
    query = b.per_head(min(b.sizes.target, b.sizes.source), b.width)
    key, value = b.per_head(b.sizes.source, b.width), b.per_head(b.sizes.source, b.sizes.d_ff)
    layer = layers.BiasedAttention(_relative_bias(b), 0.2, rng=b.rng)
    return case(layer, query, key, value, hide=b.hide_source)


def _relative_bias(b: Bench) -> Layer:
    return layers.RelativePositionBias(b.sizes.heads + 1, num_buckets=6, max_distance=4)


def t5(b: Bench, **choices: Any) -> Case:
    """Narrow, and with two layers in the encoder, so that they share their table."""
    sizes: dict[str, Any] = {"d_model": 3, "num_heads": 2, "head_width": 1, "d_ff": 2}
    sizes |= {"num_encoder_layers": 2, "num_decoder_layers": 1, "num_buckets": 4}
    config = model.T5Config(vocab_size=b.sizes.vocab, **sizes | choices)
    return case(model.T5(config, b.rng), b.source_ids, b.target_ids)


def _answer(b: Bench) -> Array:
    """At least the last of two or more tokens is scored."""
    return np.arange(b.sizes.source + 1) > b.rng.integers(b.sizes.source, size=(b.sizes.batch, 1))


def _answer_log_probability(b: Bench) -> Case:
    answer = _answer(b)
    logits = b.normal(*answer.shape, b.sizes.vocab)
    ids = b.rng.integers(b.sizes.vocab, size=answer.shape)
    return case(layers.AnswerLogProbability(), logits, ids, answer=answer)


def _dpo(b: Bench) -> Case:
    chosen, rejected, first, second = 3 * b.normal(4, b.sizes.source)
    references = {"reference_chosen": first, "reference_rejected": second}
    return case(layers.DPOLoss(0.7), chosen, rejected, **references)


def _clipped_policy(b: Bench) -> Case:
    answer = _answer(b)
    log_probs, old, reference = 0.3 * b.normal(3, *answer.shape) - 2
    given = {"old": old, "reference": reference, "advantages": b.normal(len(answer))}
    return case(layers.ClippedPolicyLoss(0.2, 0.3), log_probs, answer=answer, **given)


def _blockwise(b: Bench) -> Case:
    query = b.normal(b.sizes.batch, 2 * (b.sizes.heads + 1), b.sizes.target, b.sizes.d_ff)
    key, value = b.per_head(b.sizes.source, b.sizes.d_ff), b.per_head(b.sizes.source, b.width)
    layer = layers.BlockwiseAttention(0.2, rng=b.rng)
    return case(layer, query, key, value, causal=True, window=3, hide=b.hide_source)


def _recomputed(b: Bench) -> Case:
    layer = layers.Recomputed(layers.CrossAttention(b.heads()))
    return case(layer, b.target, b.source, hide=b.hide_source)


def _experts(b: Bench) -> Case:
    layer = layers.MixtureOfExperts(b.width, b.sizes.heads, 3, 2, balance=0.5, rng=b.rng)
    return case(layer, b.source, hide=b.source_ids == 0)


def _sliding_window(b: Bench) -> Case:
    heads = b.sizes.heads
    layer = layers.SlidingWindowAttention(b.width, heads, 1, window=2, dropout=0.2, rng=b.rng)
    return case(layer, b.target, b.source, b.normal(*b.source.shape), hide=b.hide_source)


def _delta_rule(b: Bench, layer: Layer) -> Case:
    query, key = (b.per_head(b.sizes.source, b.width) / b.width**0.5 for _ in range(2))
    beta, decay = b.rng.random((2, *query.shape[:-1]))
    return case(layer, query, key, b.per_head(b.sizes.source, b.sizes.d_ff), beta, decay)


def _delta_attention(b: Bench) -> Case:
    layer = layers.DeltaAttention(b.width, b.sizes.heads, rng=b.rng)
    return case(layer, *b.normal(3, *b.source.shape), hide=b.hide_source)


LLAMA: dict[str, Any] = {"positions": "rotary", "norm": "rms", "activation": "gated_silu"}
LLAMA |= {"attention_bias": False, "num_groups": 1}
_QWEN = {"query_key_norm": True, "attention_bias": True, "attention_output_bias": False}
_TWO_GROUPS = {"num_heads": 4, "num_groups": 2, "head_width": 2, "tie_embeddings": False}
COMPONENTS: dict[str, Callable[[Bench], Case]] = {
    "identity": lambda b: case(layers.Identity(), b.source),
    "linear": lambda b: case(layers.Linear(b.width, b.sizes.d_ff, rng=b.rng), b.source),
    "embedding": lambda b: case(
        layers.Embedding(b.sizes.vocab, b.width, scale=b.width**0.5, rng=b.rng), b.source_ids
    ),
    "sinusoidal-positions": lambda b: case(
        layers.SinusoidalPositions(b.sizes.source + 2, b.width), b.source, start=1
    ),
    "learned-positions": lambda b: case(
        layers.LearnedPositions(b.sizes.source + 2, b.width, rng=b.rng), b.source, start=1
    ),
    "relu": lambda b: case(layers.ReLU(), b.source),
    "softmax": lambda b: case(
        layers.Softmax(), b.per_head(b.sizes.target, b.sizes.source), hide=b.hide_source
    ),
    "dropout": lambda b: case(layers.Dropout(0.3, rng=b.rng), b.source),
    "layer-norm": lambda b: case(layers.LayerNorm(b.width), b.source),
    "attention": _attention,
    "multi-head-attention": lambda b: case(
        b.heads(), b.target, b.source, b.normal(*b.source.shape), hide=b.hide_source
    ),
    "self-attention": lambda b: case(layers.SelfAttention(b.heads()), b.target, hide=b.hide_future),
    "cross-attention": lambda b: case(
        layers.CrossAttention(b.heads()), b.target, b.source, hide=b.hide_source
    ),
    "feed-forward": lambda b: case(
        layers.FeedForward(b.width, b.sizes.d_ff, dropout=0.2, rng=b.rng), b.source
    ),
    "post-norm": lambda b: _add_norm(b, layers.PostNorm),
    "pre-norm": lambda b: _add_norm(b, layers.PreNorm),
    "output-projection": lambda b: case(
        layers.OutputProjection(b.width, b.sizes.vocab, rng=b.rng), b.target
    ),
    "cross-entropy": lambda b: case(
        layers.CrossEntropy(0.1, ignore_id=0),
        b.normal(*b.target_ids.shape, b.sizes.vocab),
        b.target_ids,
    ),
    "token-input": lambda b: case(
        model.TokenInput(b.sizes.vocab, b.config(), rng=b.rng), b.source_ids
    ),
    "encoder-layer": lambda b: case(
        model.EncoderLayer(b.config(), rng=b.rng), b.source, hide=b.hide_source
    ),
    "decoder-layer": lambda b: _decoding(b, model.DecoderLayer(b.config(), rng=b.rng)),
    "encoder": lambda b: _encoder(b.narrowed()),
    "decoder": lambda b: _decoder(b.narrowed()),
    "transformer": lambda b: whole_model(
        b.narrowed(depth=1), norm="pre", tie_embeddings=True, positions="learned"
    ),
    "gelu": lambda b: case(layers.GELU(), b.source),
    "tanh-gelu": lambda b: case(layers.TanhGELU(), b.source),
    "silu": lambda b: case(layers.SiLU(), b.source),
    "rms-norm": lambda b: case(layers.RMSNorm(b.width), b.source),
    "rotary-positions": lambda b: case(
        layers.RotaryPositions(9.0), b.normal(b.sizes.batch, b.sizes.source, 2 * b.width), start=1
    ),
    "scaled-rotary-positions": lambda b: case(
        layers.ScaledRotaryPositions(9.0, factor=4, length=30),
        b.normal(b.sizes.batch, b.sizes.source, 2 * b.width),
        start=1,
    ),
    "linear-without-bias": lambda b: case(
        layers.Linear(b.width, b.sizes.d_ff, bias=False, rng=b.rng), b.source
    ),
    "gated-feed-forward": lambda b: case(
        layers.GatedFeedForward(b.width, b.sizes.heads, rng=b.rng), b.target
    ),
    "grouped-query-attention": _grouped_query,
    "relative-position-bias": lambda b: case(
        _relative_bias(b), b.per_head(b.sizes.target, b.sizes.target + b.sizes.source)
    ),
    "biased-attention": _biased_attention,
    "geglu": lambda b: case(layers.GEGLU(b.width, b.sizes.heads, dropout=0.2, rng=b.rng), b.target),
    "lora": lambda b: case(
        layers.LoRA(layers.Linear(b.width, b.sizes.d_ff, rng=b.rng), 2, rng=b.rng), b.source
    ),
    "gpt": lambda b: one_stack(b, model.LanguageModel),
    "llama": lambda b: one_stack(b, model.LanguageModel, **LLAMA | _TWO_GROUPS),
    "qwen": lambda b: one_stack(b, model.LanguageModel, **LLAMA | _TWO_GROUPS | _QWEN),
    "bert": lambda b: one_stack(b, model.MaskedModel),
    "classifier": lambda b: one_stack(b, model.Classifier, num_classes=3),
    "t5": t5,
    "token-log-probability": lambda b: case(
        layers.TokenLogProbability(), b.normal(*b.target_ids.shape, b.sizes.vocab), b.target_ids
    ),
    "answer-log-probability": _answer_log_probability,
    "distillation-loss": lambda b: case(
        layers.DistillationLoss(2.0), b.target, teacher_logits=b.normal(*b.target.shape)
    ),
    "dpo-loss": _dpo,
    "clipped-policy-loss": _clipped_policy,
    "blockwise-attention": _blockwise,
    "recomputed": _recomputed,
    "mixture-of-experts": _experts,
    "sliding-window-attention": _sliding_window,
    "delta-rule-loop": lambda b: _delta_rule(b, layers.DeltaRuleLoop()),
    "delta-rule": lambda b: _delta_rule(b, layers.DeltaRule(chunk=3)),
    "delta-attention": _delta_attention,
}


def check_all(targets: Sequence[str] = ()) -> Iterator[tuple[str, Report]]:
    """Check each named component or Python file; with no names, every component."""
    components = {_plain(name): name for name in COMPONENTS}
    components |= {"scaleddotproductattention": "attention", "model": "transformer"}
    for target in targets:  # so that a misspelt name is found before any work is done
        if _plain(target) not in components and not target.endswith(".py"):
            raise InputError(
                f"{target!r} is neither a .py file nor a component. "
                f"The components are {', '.join(COMPONENTS)}"
            )
    for target in targets or COMPONENTS:
        if target.endswith(".py"):
            yield from ((report.name, report) for report in check_file(Path(target)))
        else:
            name = components[_plain(target)]
            yield name, COMPONENTS[name](Bench()).check()


def _plain(name: str) -> str:
    """LayerNorm, layer_norm and layer-norm are one name."""
    return name.lower().replace("-", "").replace("_", "")
