"""The same model built on PyTorch's `nn.Transformer`, for the benchmark and the tests."""

import math
import warnings

import torch
from torch import nn

from numformer import TransformerConfig


class TorchTransformer(nn.Module):
    """Its `state_dict` has the names that `numformer.interop` uses."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "enable_nested_tensor")
            transformer = nn.Transformer(
                config.d_model,
                config.num_heads,
                config.num_encoder_layers,
                config.num_decoder_layers,
                config.d_ff,
                config.dropout,
                layer_norm_eps=config.norm_eps,
                batch_first=True,
                norm_first=config.norm == "pre",
            )
        self.encoder, self.decoder = transformer.encoder, transformer.decoder
        if not config.has_final_norm:
            self.encoder.norm = self.decoder.norm = None
        # nn.Transformer has one rate for all of its dropout sites; numformer has three.
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = config.attention_dropout
            if isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
                module.dropout.p = config.feed_forward_dropout

        self.dropout = nn.Dropout(config.dropout)
        self.source_embedding = nn.Embedding(config.source_vocab_size, config.d_model)
        self.target_embedding = nn.Embedding(config.target_vocab_size, config.d_model)
        self.output = nn.Linear(config.d_model, config.target_vocab_size)
        if config.tie_embeddings:
            self.target_embedding.weight = self.output.weight = self.source_embedding.weight
        if config.positions == "learned":
            self.source_positions = nn.Embedding(config.max_length, config.d_model)
            self.target_positions = nn.Embedding(config.max_length, config.d_model)
        else:
            rates = 10000 ** -(torch.arange(0, config.d_model, 2).double() / config.d_model)
            angles = torch.outer(torch.arange(config.max_length).double(), rates)
            waves = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
            self.register_buffer("waves", waves[:, : config.d_model], persistent=False)

    def embed(self, side: str, ids: torch.Tensor) -> torch.Tensor:
        x = getattr(self, f"{side}_embedding")(ids)
        if self.config.scale_embeddings:
            x = x * math.sqrt(self.config.d_model)
        learned = self.config.positions == "learned"
        table = getattr(self, f"{side}_positions").weight if learned else self.waves
        return self.dropout(x + table[: ids.shape[1]].to(x.dtype))

    def forward(self, source_ids: torch.Tensor, decoder_input_ids: torch.Tensor) -> torch.Tensor:
        padding = source_ids == 0
        length = decoder_input_ids.shape[1]
        memory = self.encoder(self.embed("source", source_ids), src_key_padding_mask=padding)
        # Padding comes last, so the causal mask already hides it from every real target.
        # Leaving out its own mask lets PyTorch take its fastest attention kernel.
        decoded = self.decoder(
            self.embed("target", decoder_input_ids),
            memory,
            tgt_mask=torch.ones(length, length, dtype=torch.bool).triu(1),
            tgt_is_causal=True,
            memory_key_padding_mask=padding,
        )
        return self.output(decoded)

    def loss(
        self,
        source_ids: torch.Tensor,
        decoder_input_ids: torch.Tensor,
        target_ids: torch.Tensor,
        label_smoothing: float,
    ) -> torch.Tensor:
        logits = self(source_ids, decoder_input_ids).flatten(0, 1)
        return nn.functional.cross_entropy(
            logits, target_ids.flatten(), ignore_index=0, label_smoothing=label_smoothing
        )
