"""The Transformer of "Attention Is All You Need", whole, in one file: python translator.py

It checks its own gradients, and then learns to say numbers: "2 0 4 7" is "two thousand forty
seven". It needs only NumPy. It is the paper's post-norm model, without dropout or weight tying.

Shapes: B sentences, S source tokens, T target tokens, D features, H heads of width d, Q queries,
K keys, V words. The gradient of the loss for `x` is `d_x`. Each backward goes through the lines of
its forward, from the last to the first.
"""

import numpy as np

Array = np.ndarray
rng = np.random.default_rng(0)

# 1. Data

ONES = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"]
TEENS += ["eighteen", "nineteen"]
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
WORDS = ["<pad>", "<start>", "<end>", *"0123456789", "hundred", "thousand"]
WORDS += ONES[1:] + TEENS + TENS
PAD, START, END = 0, 1, 2


def in_words(number: int) -> str:
    for size, name in [(1000, "thousand"), (100, "hundred")]:
        if number >= size:
            return f"{ONES[number // size]} {name} {in_words(number % size)}"
    tens, ones = divmod(number, 10)
    return (ONES + TEENS)[number] if tens < 2 else f"{TENS[tens - 2]} {ONES[ones]}"


def padded(sentences: list[list[str]]) -> Array:
    """Lists of words -> (B, length) ids."""
    length = max(map(len, sentences))
    return np.array([[*map(WORDS.index, s)] + [PAD] * (length - len(s)) for s in sentences])


def batch_of(numbers: Array | list[int]) -> tuple[Array, ...]:
    """The source, what the decoder reads, and what it should say: the same, one token ahead."""
    source = padded([[*str(number), "<end>"] for number in numbers])
    target = padded([["<start>", *in_words(number).split(), "<end>"] for number in numbers])
    return source, target[:, :-1], target[:, 1:]


# 2. Layers


class Parameter:
    def __init__(self, value: Array) -> None:
        self.value, self.grad = value, np.zeros_like(value)


def parameters_of(held: object) -> list[Parameter]:
    """Every Parameter in a layer, in its children, and in lists of them."""
    if isinstance(held, Parameter):
        return [held]
    items = held if isinstance(held, list) else getattr(held, "__dict__", {}).values()
    return [parameter for item in items for parameter in parameters_of(item)]


class Linear:
    def __init__(self, d_in: int, d_out: int) -> None:
        self.weight = Parameter(rng.uniform(-1, 1, (d_in, d_out)) / d_in**0.5)
        self.bias = Parameter(np.zeros(d_out))

    def forward(self, x: Array) -> Array:
        self.x = x  # (B, T, d_in)
        return x @ self.weight.value + self.bias.value

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += d_y.sum(axis=(0, 1))  # every token used them, so sum over B and T
        self.weight.grad += np.tensordot(self.x, d_y, axes=([0, 1], [0, 1]))  # x.T @ d_y
        return d_y @ self.weight.value.T


class TokenInput:
    """Each id's row of a table, plus waves that mark its position. (B, T) -> (B, T, D)."""

    def __init__(self, vocab_size: int, d_model: int) -> None:
        self.weight = Parameter(rng.normal(size=(vocab_size, d_model)) / d_model**0.5)

    def forward(self, ids: Array) -> Array:
        self.ids, d_model = ids, self.weight.value.shape[1]
        position, column = np.ogrid[: ids.shape[1], :d_model]
        angle = position / 10000 ** (2 * (column // 2) / d_model)  # (T, D)
        waves = np.where(column % 2 == 0, np.sin(angle), np.cos(angle))
        return self.weight.value[ids] * d_model**0.5 + waves

    def backward(self, d_y: Array) -> None:
        # A token that occurs twice must get both gradients.
        np.add.at(self.weight.grad, self.ids, d_y * d_y.shape[-1] ** 0.5)


class LayerNorm:
    def __init__(self, d_model: int) -> None:
        self.gain, self.bias = Parameter(np.ones(d_model)), Parameter(np.zeros(d_model))

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + 1e-6)  # (B, T, 1)
        self.normed = (x - x.mean(axis=-1, keepdims=True)) / self.std
        return self.normed * self.gain.value + self.bias.value

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += d_y.sum(axis=(0, 1))
        self.gain.grad += (d_y * self.normed).sum(axis=(0, 1))
        d_normed = d_y * self.gain.value
        via_mean = d_normed.mean(axis=-1, keepdims=True)
        via_variance = self.normed * (d_normed * self.normed).mean(axis=-1, keepdims=True)
        return (d_normed - via_mean - via_variance) / self.std


class FeedForward:
    def __init__(self, d_model: int, d_ff: int) -> None:
        self.expand, self.contract = Linear(d_model, d_ff), Linear(d_ff, d_model)

    def forward(self, x: Array) -> Array:
        self.hidden = np.maximum(self.expand.forward(x), 0)  # ReLU
        return self.contract.forward(self.hidden)

    def backward(self, d_y: Array) -> Array:
        d_hidden = self.contract.backward(d_y)
        return self.expand.backward(d_hidden * (self.hidden > 0))


def softmax(x: Array) -> Array:
    exps = np.exp(x - x.max(axis=-1, keepdims=True))
    return exps / exps.sum(axis=-1, keepdims=True)


def split_heads(x: Array, num_heads: int) -> Array:
    return x.reshape(*x.shape[:2], num_heads, -1).swapaxes(1, 2)  # (B, T, D) -> (B, H, T, d)


def merge_heads(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)  # and back


class MultiHeadAttention:
    """x, (B, Q, D), asks, and the context, (B, K, D), answers. `hide` is True at hidden keys."""

    def __init__(self, d_model: int, num_heads: int) -> None:
        self.num_heads = num_heads
        self.query, self.key, self.value, self.output = (Linear(d_model, d_model) for _ in range(4))

    def forward(self, x: Array, context: Array, hide: Array) -> Array:
        self.q = split_heads(self.query.forward(x), self.num_heads)  # (B, H, Q, d)
        self.k = split_heads(self.key.forward(context), self.num_heads)  # (B, H, K, d)
        self.v = split_heads(self.value.forward(context), self.num_heads)
        scores = self.q @ self.k.swapaxes(2, 3) / self.q.shape[3] ** 0.5
        self.weights = softmax(np.where(hide, -np.inf, scores))  # (B, H, Q, K)
        return self.output.forward(merge_heads(self.weights @ self.v))

    def backward(self, d_out: Array) -> tuple[Array, Array]:
        d_heads = split_heads(self.output.backward(d_out), self.num_heads)
        d_v = self.weights.swapaxes(2, 3) @ d_heads
        d_weights = d_heads @ self.v.swapaxes(2, 3)
        average = (d_weights * self.weights).sum(axis=-1, keepdims=True)
        d_products = self.weights * (d_weights - average) / self.q.shape[3] ** 0.5
        d_q, d_k = d_products @ self.k, d_products.swapaxes(2, 3) @ self.q
        d_context = self.key.backward(merge_heads(d_k)) + self.value.backward(merge_heads(d_v))
        return self.query.backward(merge_heads(d_q)), d_context


# 3. The model


class EncoderLayer:
    def __init__(self, d_model: int, num_heads: int, d_ff: int) -> None:
        self.self_attention = MultiHeadAttention(d_model, num_heads)
        self.feed_forward = FeedForward(d_model, d_ff)
        self.norms = [LayerNorm(d_model) for _ in range(2)]

    def forward(self, x: Array, hide: Array) -> Array:
        x = self.norms[0].forward(x + self.self_attention.forward(x, x, hide))
        return self.norms[1].forward(x + self.feed_forward.forward(x))

    def backward(self, d_y: Array) -> Array:
        d_sum = self.norms[1].backward(d_y)
        d_sum = self.norms[0].backward(d_sum + self.feed_forward.backward(d_sum))
        d_asker, d_context = self.self_attention.backward(d_sum)  # x was both
        return d_sum + d_asker + d_context


class DecoderLayer:
    def __init__(self, d_model: int, num_heads: int, d_ff: int) -> None:
        self.self_attention = MultiHeadAttention(d_model, num_heads)
        self.cross_attention = MultiHeadAttention(d_model, num_heads)
        self.feed_forward = FeedForward(d_model, d_ff)
        self.norms = [LayerNorm(d_model) for _ in range(3)]

    def forward(self, x: Array, memory: Array, hide: Array, hide_memory: Array) -> Array:
        x = self.norms[0].forward(x + self.self_attention.forward(x, x, hide))
        x = self.norms[1].forward(x + self.cross_attention.forward(x, memory, hide_memory))
        return self.norms[2].forward(x + self.feed_forward.forward(x))

    def backward(self, d_y: Array) -> tuple[Array, Array]:
        d_sum = self.norms[2].backward(d_y)
        d_sum = self.norms[1].backward(d_sum + self.feed_forward.backward(d_sum))
        d_asker, d_memory = self.cross_attention.backward(d_sum)
        d_sum = self.norms[0].backward(d_sum + d_asker)
        d_asker, d_context = self.self_attention.backward(d_sum)
        return d_sum + d_asker + d_context, d_memory


class Transformer:
    def __init__(
        self, vocab_size: int, d_model: int, num_heads: int, d_ff: int, num_layers: int
    ) -> None:
        self.source_input, self.target_input = (TokenInput(vocab_size, d_model) for _ in range(2))
        self.encoder = [EncoderLayer(d_model, num_heads, d_ff) for _ in range(num_layers)]
        self.decoder = [DecoderLayer(d_model, num_heads, d_ff) for _ in range(num_layers)]
        self.output = Linear(d_model, vocab_size)

    def forward(self, source_ids: Array, ids: Array) -> Array:
        hide_source = (source_ids == PAD)[:, None, None, :]  # (B, 1, 1, S)
        hide = (ids == PAD)[:, None, None, :] | ~np.tri(ids.shape[1], dtype=bool)  # and the future
        memory = self.source_input.forward(source_ids)  # (B, S, D)
        for encoder_layer in self.encoder:
            memory = encoder_layer.forward(memory, hide_source)
        x = self.target_input.forward(ids)  # (B, T, D)
        for decoder_layer in self.decoder:
            x = decoder_layer.forward(x, memory, hide, hide_source)
        return self.output.forward(x)  # the logits, (B, T, V)

    def backward(self, d_logits: Array) -> None:
        d_x, d_memory = self.output.backward(d_logits), np.zeros(())
        for decoder_layer in reversed(self.decoder):
            d_x, share = decoder_layer.backward(d_x)
            d_memory = d_memory + share  # every decoder layer read the memory
        self.target_input.backward(d_x)
        for encoder_layer in reversed(self.encoder):
            d_memory = encoder_layer.backward(d_memory)
        self.source_input.backward(d_memory)


def loss_and_gradients(model: Transformer, batch: tuple[Array, ...]) -> float:
    """Returns the mean cross-entropy of the real targets, and leaves each Parameter's gradient."""
    source_ids, ids, target_ids = batch
    probs = softmax(model.forward(source_ids, ids))  # (B, T, V)
    wanted, real = np.eye(probs.shape[-1])[target_ids], target_ids != PAD
    for parameter in parameters_of(model):
        parameter.grad[...] = 0
    model.backward((probs - wanted) * real[..., None] / real.sum())
    return -np.log((probs * wanted).sum(axis=-1)[real]).mean()


# 4. Check, train and translate


def check_gradients(model: Transformer, batch: tuple[Array, ...], step: float = 1e-6) -> None:
    """Move each Parameter in a random direction. Does the loss change as its gradient says?"""
    for parameter in parameters_of(model):
        loss_and_gradients(model, batch)
        start, direction, losses = parameter.value, rng.normal(size=parameter.value.shape), []
        claimed = np.vdot(parameter.grad, direction)
        for shift in (step, -step):
            parameter.value = start + shift * direction
            losses.append(loss_and_gradients(model, batch))
        parameter.value = start
        assert abs((losses[0] - losses[1]) / (2 * step) - claimed) < 1e-6, "a gradient is wrong"
    print(f"The gradients of all {len(parameters_of(model))} Parameters are right.")


def train(model: Transformer, numbers: Array | list[int], steps: int = 600) -> None:
    """With Adam, which divides a running mean of each gradient by its usual size."""
    beta1, beta2 = 0.9, 0.98
    states = [(p, np.zeros_like(p.grad), np.zeros_like(p.grad)) for p in parameters_of(model)]
    for step in range(1, steps + 1):
        loss = loss_and_gradients(model, batch_of(rng.choice(numbers, 32)))
        rate = 0.005 * min(step / 100, 1 - step / steps)  # it warms up, and then falls to 0
        for parameter, mean, mean_square in states:
            mean += (1 - beta1) * (parameter.grad - mean)
            mean_square += (1 - beta2) * (parameter.grad**2 - mean_square)
            size = np.sqrt(mean_square / (1 - beta2**step)) + 1e-9  # both averages began at 0
            parameter.value -= rate * mean / (1 - beta1**step) / size
        if step % 100 == 0:
            print(f"step {step:4}  loss {loss:.3f}")


def translate(model: Transformer, number: int) -> list[str]:
    """Greedy decoding: add the likeliest token, again and again."""
    source_ids, ids = batch_of([number])[0], [START]
    while ids[-1] != END and len(ids) < 10:
        ids.append(model.forward(source_ids, np.array([ids]))[0, -1].argmax())
    return [WORDS[token] for token in ids[1:] if token != END]


if __name__ == "__main__":
    check_gradients(Transformer(len(WORDS), 6, 2, 5, num_layers=2), batch_of([7, 2047, 315]))
    model = Transformer(len(WORDS), d_model=32, num_heads=4, d_ff=64, num_layers=2)
    unseen, seen = np.split(rng.permutation(9999) + 1, [200])
    train(model, seen)
    for number in unseen[:5]:
        print(number, "->", *translate(model, number))
    right = sum(translate(model, number) == in_words(number).split() for number in unseen)
    print(f"{right} of {len(unseen)} unseen numbers are right.")
