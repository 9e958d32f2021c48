"""Every choice that fixes a Transformer's shape."""

from dataclasses import dataclass
from typing import Literal

from numformer.support.checks import check_fractions, check_heads, check_sizes


@dataclass(frozen=True, kw_only=True)
class TransformerConfig:
    """The defaults are the base model of "Attention Is All You Need".

    `norm` is "post" or "pre", and `positions` is "sinusoidal" or "learned". The source, in
    `numformer/model/config.py`, has a comment on each of the less usual fields.
    """

    source_vocab_size: int
    target_vocab_size: int
    d_model: int = 512
    num_heads: int = 8
    d_ff: int = 2048
    num_encoder_layers: int = 6
    num_decoder_layers: int = 6
    dropout: float = 0.1  # on embeddings and residual branches
    attention_dropout: float = 0.0  # on attention weights
    feed_forward_dropout: float = 0.0  # after the ReLU
    norm: Literal["post", "pre"] = "post"
    final_norm: bool | None = None  # a LayerNorm after each stack; None means only with "pre"
    norm_eps: float = 1e-6
    positions: Literal["sinusoidal", "learned"] = "sinusoidal"
    max_length: int = 256
    scale_embeddings: bool = True  # multiply them by sqrt(d_model)
    tie_embeddings: bool = False  # one matrix for source, target and output

    def __post_init__(self) -> None:
        check_heads(self.d_model, self.num_heads)
        check_sizes(
            source_vocab_size=self.source_vocab_size,
            target_vocab_size=self.target_vocab_size,
            d_ff=self.d_ff,
            num_encoder_layers=self.num_encoder_layers,
            num_decoder_layers=self.num_decoder_layers,
            max_length=self.max_length,
        )
        check_fractions(
            dropout=self.dropout,
            attention_dropout=self.attention_dropout,
            feed_forward_dropout=self.feed_forward_dropout,
        )
        if self.norm not in ("post", "pre"):
            raise ValueError(f"norm must be 'post' or 'pre', not {self.norm!r}")
        if self.positions not in ("sinusoidal", "learned"):
            raise ValueError(f"positions must be 'sinusoidal' or 'learned', not {self.positions!r}")
        if not self.norm_eps > 0:
            raise ValueError(f"norm_eps must be above 0, not {self.norm_eps!r}")
        if self.tie_embeddings and self.source_vocab_size != self.target_vocab_size:
            raise ValueError(
                "tie_embeddings needs one vocabulary, but the sizes are "
                f"{self.source_vocab_size} and {self.target_vocab_size}"
            )

    @property
    def has_final_norm(self) -> bool:
        """Pre-norm never normalises the residual stream itself, so its stacks end with a norm."""
        return self.norm == "pre" if self.final_norm is None else self.final_norm

    @property
    def num_parameters(self) -> int:
        """How many weights the model has, worked out without building it."""
        d = self.d_model
        norm = 2 * d
        attention = 4 * (d * d + d) + norm
        feed_forward = 2 * d * self.d_ff + self.d_ff + d + norm
        table_rows = self.target_vocab_size
        if not self.tie_embeddings:
            table_rows += self.source_vocab_size + self.target_vocab_size
        if self.positions == "learned":
            table_rows += 2 * self.max_length
        return (
            self.num_encoder_layers * (attention + feed_forward)
            + self.num_decoder_layers * (2 * attention + feed_forward)
            + (2 * norm if self.has_final_norm else 0)
            + table_rows * d
            + self.target_vocab_size  # the output's bias
        )
