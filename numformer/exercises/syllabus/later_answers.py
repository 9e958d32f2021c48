"""Our answers to the exercises of chapters 22 to 25. Spoilers."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.layers import Linear, Softmax


class Experts(Layer):
    """Each row of x, (N, D), gets a mix of the outputs of its `top_k` likeliest experts."""

    def __init__(self, d_model: int, num_experts: int, top_k: int, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.top_k = top_k
        self.router = Linear(d_model, num_experts, bias=False, rng=rng)
        self.softmax = Softmax()
        self.experts = [Linear(d_model, d_model, rng=rng) for _ in range(num_experts)]

    def forward(self, x: Array) -> Array:
        probs = self.softmax.forward(self.router.forward(x))  # (N, E)
        is_chosen = np.argsort(np.argsort(-probs)) < self.top_k  # by each one's rank
        total = (probs * is_chosen).sum(axis=1, keepdims=True)
        gates = probs * is_chosen / total  # (N, E), with zeros for the others
        y, visits = np.zeros_like(x), []
        for e in np.flatnonzero(is_chosen.any(axis=0)):
            rows = is_chosen[:, e]
            output = self.experts[e].forward(x[rows])
            y[rows] += gates[rows, e, None] * output
            visits.append((e, rows, output))
        self.remember(is_chosen, total, gates, visits)
        return y

    def backward(self, d_y: Array) -> Array:
        is_chosen, total, gates, visits = self.recall()
        d_x, d_gates = np.zeros_like(d_y), np.zeros_like(gates)
        for e, rows, output in visits:
            d_gates[rows, e] = (d_y[rows] * output).sum(axis=1)
            d_x[rows] += self.experts[e].backward(gates[rows, e, None] * d_y[rows])
        d_probs = is_chosen * (d_gates - (d_gates * gates).sum(axis=1, keepdims=True)) / total
        return d_x + self.router.backward(self.softmax.backward(d_probs))


def balancing_loss(probs: Array, chosen: Array, hide: Array) -> tuple[float, Array]:
    """The loss, without its factor `balance`, and its gradient for `probs`."""
    count, experts = int((~hide).sum()), probs.shape[1]
    usage = np.bincount(chosen[~hide].ravel(), minlength=experts) / count  # (E,)
    loss = experts * usage @ probs[~hide].mean(axis=0)
    return float(loss), np.outer(~hide, experts * usage / count)


class RunningSum(Layer):
    """Attention without its softmax, by a memory of fixed size. The inputs are (T, width)."""

    def forward(self, query: Array, key: Array, value: Array) -> Array:
        states = np.cumsum(key[:, :, None] * value[:, None, :], axis=0)  # (T, d, e)
        self.remember(query, key, value, states)
        return np.einsum("td,tde->te", query, states)

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        query, key, value, states = self.recall()
        reads = query[:, :, None] * d_out[:, None, :]  # (T, d, e)
        d_states = np.cumsum(reads[::-1], axis=0)[::-1]  # a write is read by all later tokens
        d_query = np.einsum("tde,te->td", states, d_out)
        d_key = np.einsum("tde,te->td", d_states, value)
        return d_query, d_key, np.einsum("td,tde->te", key, d_states)


def logit_difference(logits: Array, right: Array, wrong: Array) -> tuple[float, Array]:
    """The metric, and its gradient for the logits."""
    texts, d_logits = np.arange(len(logits)), np.zeros_like(logits)
    d_logits[texts, -1, right] += 1 / len(logits)
    d_logits[texts, -1, wrong] -= 1 / len(logits)
    return float((d_logits * logits).sum()), d_logits


def head_estimates(clean: Array, corrupted: Array, d_corrupted: Array) -> Array:
    """For each head and position, about how much the metric rises if that place is restored."""
    return (d_corrupted * (clean - corrupted)).sum(axis=(0, 3))


def unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    """The gradient of an array of this shape, from that of its broadcast form."""
    gradient = gradient.sum(axis=tuple(range(gradient.ndim - len(shape))))  # the new axes
    stretched = tuple(axis for axis, length in enumerate(shape) if length == 1)
    return gradient.sum(axis=stretched, keepdims=True)


def graph_gradients(roads: list[list[tuple[int, float]]], output: int) -> Array:
    """The output's slope for every value of the graph."""
    uses, reached = [0] * len(roads), [output]
    for value in reached:  # which grows. Only uses that lead to the output are counted
        for source, _ in roads[value]:
            uses[source] += 1
            if uses[source] == 1:
                reached.append(source)
    gradients, ready = np.zeros(len(roads)), [output]
    gradients[output] = 1
    while ready:
        value = ready.pop()
        for source, slope in roads[value]:
            gradients[source] += slope * gradients[value]
            uses[source] -= 1
            if not uses[source]:  # its last share has arrived
                ready.append(source)
    return gradients


def tape_gradients(
    values: list[Array], tape: list[tuple[int, str, list[int]]], d_output: Array
) -> list[Array]:
    """The gradient of each of the values."""
    gradients = [np.zeros(value.shape) for value in values]
    gradients[tape[-1][0]] += d_output
    for result, operation, inputs in reversed(tape):
        d, a, b = gradients[result], values[inputs[0]], values[inputs[-1]]
        if operation == "tanh":
            shares = [d * (1 - values[result] ** 2)]
        elif operation == "matmul":
            shares = [d @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ d]
        else:
            shares = [d, d] if operation == "add" else [d * b, d * a]
        for source, share in zip(inputs, shares, strict=True):
            gradients[source] += unbroadcast(share, values[source].shape)
    return gradients
