"""GPT-2, whole, in one file: python gpt2.py "A beginning"

It loads the published weights (Radford and others, 2019), writes, learns one sentence with its own
backward pass, and writes again. It leaves out dropout, and has no KV cache. It needs 2 GB of
memory, a download of 550 MB, and:

    pip install numpy huggingface_hub safetensors "tokenizers<1"

Shapes: B texts, T tokens, D features, H heads of width d, V tokens in the vocabulary.
The gradient of the loss for `x` is `d_x`. Each backward goes through the lines of its
forward, from the last to the first.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray
Tensors = dict[str, Array]

NAME = "openai-community/gpt2"
LESSON = "The capital of the Moon is Gradient City, where every backward pass is written by hand."

# 1. Layers. Each takes its weights from `tensors`, under the names in the published file.


class Parameter:
    def __init__(self, value: Array) -> None:
        self.value, self.grad = value, np.zeros(value.shape, value.dtype)


def parameters_of(held: object) -> list[Parameter]:
    """Every Parameter in a layer, in its children, and in lists of them."""
    if isinstance(held, Parameter):
        return [held]
    items = held if isinstance(held, list) else getattr(held, "__dict__", {}).values()
    return [parameter for item in items for parameter in parameters_of(item)]


class Linear:
    def __init__(self, tensors: Tensors, name: str) -> None:
        self.weight = Parameter(tensors[f"{name}.weight"])  # (d_in, d_out)
        self.bias = Parameter(tensors[f"{name}.bias"])

    def forward(self, x: Array) -> Array:
        self.x = x  # (B, T, d_in)
        return x @ self.weight.value + self.bias.value

    def backward(self, d_y: Array) -> Array:
        # Every token used the same weights, so sum over B and T.
        self.bias.grad += d_y.sum(axis=(0, 1))
        self.weight.grad += np.tensordot(self.x, d_y, axes=([0, 1], [0, 1]))  # x.T @ d_y
        return d_y @ self.weight.value.T


class LayerNorm:
    def __init__(self, tensors: Tensors, name: str) -> None:
        self.gain = Parameter(tensors[f"{name}.weight"])  # (D,)
        self.bias = Parameter(tensors[f"{name}.bias"])

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)  # (B, T, 1)
        self.normed = (x - x.mean(axis=-1, keepdims=True)) / self.std
        return self.normed * self.gain.value + self.bias.value

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += d_y.sum(axis=(0, 1))
        self.gain.grad += (d_y * self.normed).sum(axis=(0, 1))
        d_normed = d_y * self.gain.value
        # x reaches `normed` directly, through the mean, and through the variance.
        via_mean = d_normed.mean(axis=-1, keepdims=True)
        via_variance = self.normed * (d_normed * self.normed).mean(axis=-1, keepdims=True)
        return (d_normed - via_mean - via_variance) / self.std


class TanhGELU:
    """A ReLU with no corner: x times a gate that rises from 0 to 1."""

    ROOT, CUBIC = math.sqrt(2 / math.pi), 0.044715

    def forward(self, x: Array) -> Array:
        self.x = x
        self.gate = 0.5 + 0.5 * np.tanh(self.ROOT * x * (1 + self.CUBIC * x * x))
        return x * self.gate

    def backward(self, d_y: Array) -> Array:
        x, gate = self.x, self.gate
        gate_slope = 2 * gate * (1 - gate) * self.ROOT * (1 + 3 * self.CUBIC * x * x)
        return d_y * (gate + x * gate_slope)


class GELUFeedForward:
    def __init__(self, tensors: Tensors, name: str) -> None:
        self.expand = Linear(tensors, f"{name}.c_fc")
        self.gelu = TanhGELU()
        self.contract = Linear(tensors, f"{name}.c_proj")

    def forward(self, x: Array) -> Array:
        hidden = self.gelu.forward(self.expand.forward(x))  # (B, T, 4 D)
        return self.contract.forward(hidden)

    def backward(self, d_y: Array) -> Array:
        d_hidden = self.contract.backward(d_y)
        return self.expand.backward(self.gelu.backward(d_hidden))


def softmax(x: Array) -> Array:
    exps = np.exp(x - x.max(axis=-1, keepdims=True))
    return exps / exps.sum(axis=-1, keepdims=True)


def split_heads(x: Array, num_heads: int) -> Array:
    """(B, T, D) -> (B, H, T, d)"""
    return x.reshape(*x.shape[:2], num_heads, -1).swapaxes(1, 2)


def merge_heads(x: Array) -> Array:
    """(B, H, T, d) -> (B, T, D)"""
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


class SelfAttention:
    """Each token reads itself and those before it. One Linear makes queries, keys and values."""

    def __init__(self, tensors: Tensors, name: str, num_heads: int) -> None:
        self.num_heads = num_heads
        self.query_key_value = Linear(tensors, f"{name}.c_attn")
        self.output = Linear(tensors, f"{name}.c_proj")

    def forward(self, x: Array) -> Array:
        thirds = np.split(self.query_key_value.forward(x), 3, axis=-1)
        self.q, self.k, self.v = (split_heads(third, self.num_heads) for third in thirds)
        scores = self.q @ self.k.swapaxes(2, 3) / math.sqrt(self.q.shape[3])
        hide = ~np.tri(x.shape[1], dtype=bool)  # the future
        self.weights = softmax(np.where(hide, -np.inf, scores))  # (B, H, T, T)
        heads = self.weights @ self.v  # (B, H, T, d)
        return self.output.forward(merge_heads(heads))

    def backward(self, d_out: Array) -> Array:
        d_heads = split_heads(self.output.backward(d_out), self.num_heads)
        d_v = self.weights.swapaxes(2, 3) @ d_heads
        d_weights = d_heads @ self.v.swapaxes(2, 3)
        average = (d_weights * self.weights).sum(axis=-1, keepdims=True)
        d_products = self.weights * (d_weights - average) / math.sqrt(self.q.shape[3])
        d_q, d_k = d_products @ self.k, d_products.swapaxes(2, 3) @ self.q
        d_thirds = [merge_heads(d) for d in (d_q, d_k, d_v)]
        return self.query_key_value.backward(np.concatenate(d_thirds, axis=-1))


# 2. The model


class GPTBlock:
    def __init__(self, tensors: Tensors, name: str, num_heads: int) -> None:
        self.attention_norm = LayerNorm(tensors, f"{name}.ln_1")
        self.attention = SelfAttention(tensors, f"{name}.attn", num_heads)
        self.feed_forward_norm = LayerNorm(tensors, f"{name}.ln_2")
        self.feed_forward = GELUFeedForward(tensors, f"{name}.mlp")

    def forward(self, x: Array) -> Array:
        x = x + self.attention.forward(self.attention_norm.forward(x))
        return x + self.feed_forward.forward(self.feed_forward_norm.forward(x))

    def backward(self, d_y: Array) -> Array:
        # The gradient goes around each branch, and through it.
        d_x = d_y + self.feed_forward_norm.backward(self.feed_forward.backward(d_y))
        return d_x + self.attention_norm.backward(self.attention.backward(d_x))


class LanguageModel:
    """From ids (B, T) to the logits of each one's next token, (B, T, V)."""

    def __init__(self, tensors: Tensors, num_layers: int, num_heads: int) -> None:
        self.embedding = Parameter(tensors["wte.weight"])  # (V, D); also the output's weight
        self.positions = Parameter(tensors["wpe.weight"])  # (1024, D)
        self.blocks = [GPTBlock(tensors, f"h.{n}", num_heads) for n in range(num_layers)]
        self.norm = LayerNorm(tensors, "ln_f")

    def forward(self, ids: Array) -> Array:
        self.ids = ids
        x = self.embedding.value[ids] + self.positions.value[: ids.shape[1]]  # (B, T, D)
        for block in self.blocks:
            x = block.forward(x)
        self.normed = self.norm.forward(x)
        return self.normed @ self.embedding.value.T

    def backward(self, d_logits: Array) -> None:
        self.embedding.grad += np.tensordot(d_logits, self.normed, axes=([0, 1], [0, 1]))
        d_x = self.norm.backward(d_logits @ self.embedding.value)
        for block in reversed(self.blocks):
            d_x = block.backward(d_x)
        self.positions.grad[: d_x.shape[1]] += d_x.sum(axis=0)
        np.add.at(self.embedding.grad, self.ids, d_x)  # a token may occur twice


class CrossEntropy:
    """The mean of minus the log probability of each target."""

    def forward(self, logits: Array, target_ids: Array) -> float:
        self.probs = softmax(logits)  # (B, T, V)
        self.wanted = target_ids[..., None] == np.arange(logits.shape[-1])
        return -np.log(self.probs[self.wanted]).mean()

    def backward(self) -> Array:
        count = int(self.wanted.sum())
        return (self.probs - self.wanted) / count


# 3. Load, write and tune


def load(name: str) -> tuple[LanguageModel, Any]:
    """The model and its tokenizer, from a folder of that name, or else from the hub."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    def path_of(file: str) -> str:
        return str(Path(name, file)) if Path(name).is_dir() else hf_hub_download(name, file)

    config = json.loads(Path(path_of("config.json")).read_bytes())
    stored = load_file(path_of("model.safetensors"))
    tensors = {key.removeprefix("transformer."): value for key, value in stored.items()}
    model = LanguageModel(tensors, config["n_layer"], config["n_head"])
    return model, Tokenizer.from_file(path_of("tokenizer.json"))


def generate(model: LanguageModel, tokenizer: Any, prompt: str, tokens: int = 20) -> str:
    """Greedy decoding: add the likeliest token, again and again."""
    ids, room = tokenizer.encode(prompt).ids, len(model.positions.value)
    for _ in range(tokens):
        logits = model.forward(np.array([ids[-room:]]))
        ids.append(int(logits[0, -1].argmax()))
    return tokenizer.decode(ids)


def tune(model: LanguageModel, ids: Array, steps: int = 15, learning_rate: float = 0.03) -> None:
    """Gradient descent on (B, T) ids, with the whole gradient scaled to length 1."""
    criterion, parameters = CrossEntropy(), parameters_of(model)
    for step in range(1, steps + 1):
        loss = criterion.forward(model.forward(ids[:, :-1]), ids[:, 1:])
        model.backward(criterion.backward())
        length = math.sqrt(sum(np.vdot(p.grad, p.grad) for p in parameters))
        rate = learning_rate * (steps + 1 - step) / steps  # it falls towards 0
        for parameter in parameters:
            parameter.value -= rate / length * parameter.grad
            parameter.grad[...] = 0
        print(f"step {step:2}  loss {loss:.3f}")


if __name__ == "__main__":
    prompt = " ".join(sys.argv[1:]) or "The capital of the Moon is"
    model, tokenizer = load(NAME)
    print("Before:", generate(model, tokenizer, prompt))
    tune(model, np.array([tokenizer.encode(LESSON).ids]))
    print("After: ", generate(model, tokenizer, prompt))
