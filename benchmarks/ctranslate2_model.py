"""A numformer translator's weights and tokenizer in CTranslate2, for the benchmark."""

import tempfile
from collections.abc import Callable

import ctranslate2
import numpy as np

import numformer as nf
from numformer.text.tokenizer import BYTE_IDS

BATCH = 128  # sentences; of 32, 64 and 128, the fastest
Translate = Callable[[list[str], int], list[str]]


def _linear(spec, *layers: nf.Linear) -> None:
    """CTranslate2 stores weights as (d_out, d_in), and stacks those that read the same input."""
    spec.weight = np.concatenate([layer.weight.value.T for layer in layers])
    spec.bias = np.concatenate([layer.bias.value for layer in layers])


def _norm(spec, norm: nf.LayerNorm) -> None:
    spec.gamma, spec.beta = norm.gain.value, norm.bias.value


def _stack(spec, token_input, stack) -> None:
    embeddings = spec.embeddings[0] if isinstance(spec.embeddings, list) else spec.embeddings
    embeddings.weight = token_input.embedding.weight.value
    spec.position_encodings.encodings = token_input.positions.table.astype(np.float32)
    _norm(spec.layer_norm, stack.norm)
    for theirs, ours in zip(spec.layer, stack.layers, strict=True):
        heads, network = ours.self_attention.sublayer.heads, ours.feed_forward.sublayer
        _linear(theirs.self_attention.linear[0], heads.query, heads.key, heads.value)
        _linear(theirs.self_attention.linear[1], heads.output)
        _norm(theirs.self_attention.layer_norm, ours.self_attention.norm)
        _linear(theirs.ffn.linear_0, network.expand)
        _linear(theirs.ffn.linear_1, network.contract)
        _norm(theirs.ffn.layer_norm, ours.feed_forward.norm)
        if hasattr(ours, "cross_attention"):
            heads = ours.cross_attention.sublayer.heads
            _linear(theirs.attention.linear[0], heads.query)
            _linear(theirs.attention.linear[1], heads.key, heads.value)
            _linear(theirs.attention.linear[2], heads.output)
            _norm(theirs.attention.layer_norm, ours.cross_attention.norm)


def convert(translator: nf.Translator, workers: int, threads_each: int) -> Translate:
    """For a pre-norm model with sinusoids, as the packaged one is. A token's name is its id."""
    model, tokenizer, config = translator.model, translator.tokenizer, translator.model.config
    depths = config.num_encoder_layers, config.num_decoder_layers
    spec = ctranslate2.specs.TransformerSpec.from_config(depths, config.num_heads, pre_norm=True)
    _stack(spec.encoder, model.source_input, model.encoder)
    _stack(spec.decoder, model.target_input, model.decoder)
    spec.decoder.projection.weight = model.output.weight.value
    spec.decoder.projection.bias = model.output.bias.value.copy()
    spec.decoder.projection.bias[[0, 1, *BYTE_IDS]] = -1e4  # numformer never writes these
    names = [str(token) for token in range(len(tokenizer))]
    spec.register_source_vocabulary(names)
    spec.register_target_vocabulary(names)
    spec.config.unk_token, spec.config.eos_token = "0", "2"
    spec.config.bos_token = spec.config.decoder_start_token = "1"
    spec.config.layer_norm_epsilon = config.norm_eps
    spec.validate()
    spec.optimize()
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        engine = ctranslate2.Translator(
            folder, compute_type="float32", inter_threads=workers, intra_threads=threads_each
        )

    def translate(sentences: list[str], beam_size: int) -> list[str]:
        sources = [[*map(str, tokenizer.encode(sentence)), "2"] for sentence in sentences]
        results = engine.translate_batch(sources, beam_size=beam_size, max_batch_size=BATCH)
        return [tokenizer.decode(map(int, result.hypotheses[0])).strip() for result in results]

    return translate
