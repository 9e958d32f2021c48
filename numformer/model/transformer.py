"""The whole model: figure 1 of "Attention Is All You Need"."""

from typing import Any

import numpy as np

from numformer.core import Array, Layer, Seed, named_layers
from numformer.layers import OutputProjection, look_ahead_mask, padding_mask
from numformer.model.config import TransformerConfig
from numformer.model.decoder import Decoder
from numformer.model.encoder import Encoder
from numformer.model.token_input import TokenInput
from numformer.support.checks import check_batches
from numformer.swap import own_classes


class Transformer(Layer):
    """From source ids (B, S) and the target so far (B, T) to next-token logits (B, T, V).

    Id 0 is padding. `rng`, a seed or a Generator, draws the initial weights and the dropout masks.
    """

    def __init__(self, config: TransformerConfig, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.config = config
        self.source_input = TokenInput(config.source_vocab_size, config, rng=rng)
        self.encoder = Encoder(config, rng=rng)
        self.target_input = TokenInput(config.target_vocab_size, config, rng=rng)
        self.decoder = Decoder(config, rng=rng)
        self.output = OutputProjection(config.d_model, config.target_vocab_size, rng=rng)
        if config.tie_embeddings:
            # One Parameter in three layers. Each adds its gradient, so backward needs no change.
            self.target_input.embedding.weight = self.source_input.embedding.weight
            self.output.weight = self.source_input.embedding.weight

    def forward(self, source_ids: Array, decoder_input_ids: Array) -> Array:
        source_ids, decoder_input_ids = np.asarray(source_ids), np.asarray(decoder_input_ids)
        check_batches(source_ids, decoder_input_ids)
        hide_source = padding_mask(source_ids)  # (B, 1, 1, S)
        hide_future = look_ahead_mask(decoder_input_ids.shape[1])  # (T, T)
        hide_target = padding_mask(decoder_input_ids) | hide_future  # (B, 1, T, T)

        source = self.source_input.forward(source_ids)  # (B, S, D)
        memory = self.encoder.forward(source, hide=hide_source)  # (B, S, D)
        target = self.target_input.forward(decoder_input_ids)  # (B, T, D)
        decoded = self.decoder.forward(target, memory, hide=hide_target, hide_memory=hide_source)
        return self.output.forward(decoded)  # (B, T, V)

    def backward(self, d_logits: Array) -> None:
        d_decoded = self.output.backward(d_logits)  # (B, T, D)
        d_target, d_memory = self.decoder.backward(d_decoded)
        self.target_input.backward(d_target)
        d_source = self.encoder.backward(d_memory)  # (B, S, D)
        self.source_input.backward(d_source)  # ids have no gradient, so nothing is returned

    def attention_weights(self) -> dict[str, list[Array]]:
        """The latest forward pass's weights: one (B, H, Q, K) array for each layer.

        The keys are "encoder" and "decoder" for self-attention, and "cross".
        """
        found: dict[str, list[Array]] = {"encoder": [], "decoder": [], "cross": []}
        for stack in ("encoder", "decoder"):
            for path, layer in named_layers(getattr(self, stack)):
                kept = found["cross" if "cross_attention" in path else stack]
                weights: Any = vars(layer).get("weights")
                if getattr(weights, "ndim", 0) == 4 and not any(weights is w for w in kept):
                    kept.append(weights)
        depths = [len(self.encoder.layers), len(self.decoder.layers), len(self.decoder.layers)]
        if all(len(kept) >= depth for kept, depth in zip(found.values(), depths, strict=True)):
            return found
        if own := own_classes(self):
            raise ValueError(
                f"each attention must leave its (B, H, Q, K) weights in `self.weights` during "
                f"forward, and some here did not. The model's own layers are: {own}"
            )
        raise RuntimeError("there are no attention weights before a forward pass")
