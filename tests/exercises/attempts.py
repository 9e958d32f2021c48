"""Generated attempts at every exercise: right ones in a student's style, and wrong ones.

None shares code with the library. RIGHT fills each gap of a starter in turn, and a wrong attempt
is a right one with some text replaced.
"""

import re
import textwrap
from typing import NamedTuple

from numformer.exercises import starters
from numformer.exercises.syllabus import exercise_named

GAP = "raise NotImplementedError  # replace this line"

# In each, a line of two dashes parts one gap from the next.
RIGHT = {
    "central_differences": """
        out = np.zeros(x.size)
        for i in range(x.size):
            old = x.flat[i]
            x.flat[i] = old + step
            above = f(x)
            x.flat[i] = old - step
            below = f(x)
            x.flat[i] = old
            out[i] = (above - below) / (2 * step)
        return out.reshape(x.shape)
    """,
    "linear": """
        self.x = x
        return x @ self.weight.value + self.bias.value
        --
        rows, d_rows = self.x.reshape(-1, self.x.shape[-1]), d_y.reshape(-1, d_y.shape[-1])
        self.weight.grad += rows.T @ d_rows
        self.bias.grad = self.bias.grad + d_rows.sum(0)
        return d_y @ self.weight.value.T
        --
        self.cache = {"x": x}
        return self.bias.value + x @ self.weight.value.T
        --
        lead = tuple(range(d_y.ndim - 1))
        self.weight.grad += np.tensordot(d_y, self.cache["x"], (lead, lead))
        self.bias.grad += d_y.sum(lead)
        return d_y @ self.weight.value
    """,
    "relu": """
        self.on = x >= 0
        return np.where(self.on, x, 0)
        --
        return d_y * self.on
    """,
    "feed_forward": """
        self.order = ["expand", "relu", "dropout", "contract"]
        for name in self.order:
            x = getattr(self, name).forward(x)
        return x
        --
        for name in reversed(self.order):
            d_y = getattr(self, name).backward(d_y)
        return d_y
    """,
    "softmax": """
        visible = np.ones(x.shape, bool) if hide is None else ~hide
        x = np.where(visible, x, -1e30)
        e = np.exp(x - x.max(axis=-1, keepdims=True)) * visible
        self.y = e / (e.sum(axis=-1, keepdims=True) + 1e-30)
        return self.y
        --
        return self.y * (d_y - (d_y * self.y).sum(-1, keepdims=True))
    """,
    "cross_entropy": """
        s, classes = self.label_smoothing, logits.shape[-1]
        z = logits - logits.max(-1, keepdims=True)
        log_p = z - np.log(np.exp(z).sum(-1, keepdims=True))
        wanted = (1 - s) * (np.arange(classes) == target_ids[..., None]) + s / classes
        real = (target_ids != self.ignore_id)[..., None]
        n = max(int(real.sum()), 1)
        self.d = ((np.exp(log_p) - wanted) * real / n).astype(logits.dtype)
        return -(wanted * log_p * real).sum() / n
        --
        return self.d * d_loss, None
    """,
    "bpe_merge": """
        out = []
        for symbol in word:
            if out and (out[-1], symbol) == pair:
                out[-1] = joined
            else:
                out.append(symbol)
        return out
    """,
    "embedding": """
        self.ids = ids
        return self.weight.value[ids] * self.scale
        --
        for i, d in zip(self.ids.ravel(), d_y.reshape(-1, d_y.shape[-1])):
            self.weight.grad[i] += d * self.scale
    """,
    "positions": """
        table = np.zeros((length, d_model), np.float32)
        for c in range(d_model):
            wave = np.cos if c % 2 else np.sin
            table[:, c] = wave(np.arange(length) / 10000 ** ((c - c % 2) / d_model))
        return table
        --
        return x + self.table[start : start + x.shape[1]]
        --
        return d_y.copy()
        --
        self.rows = np.arange(x.shape[1]) + start
        return x + self.weight.value[self.rows]
        --
        self.weight.grad[self.rows] += d_y.sum(0)
        return d_y
    """,
    "dropout": """
        self.mask = 1.0
        if self.training:
            self.mask = self.rng.binomial(1, 1 - self.rate, x.shape) / (1 - self.rate)
            self.mask = self.mask.astype(x.dtype)
        return x * self.mask
        --
        return d_y * self.mask
    """,
    "layer_norm": """
        self.c = x - x.mean(-1, keepdims=True)
        self.std = np.sqrt(x.var(-1, keepdims=True) + self.eps)
        return self.gain.value * self.c / self.std + self.bias.value
        --
        width, lead = d_y.shape[-1], tuple(range(d_y.ndim - 1))
        self.gain.grad += (d_y * self.c / self.std).sum(lead)
        self.bias.grad += d_y.sum(lead)
        g = d_y * self.gain.value
        d_var = (g * self.c).sum(-1, keepdims=True) * -0.5 / self.std**3
        d_c = g / self.std + d_var * 2 * self.c / width
        return d_c - d_c.mean(-1, keepdims=True)
    """,
    "add_norm": """
        self.many = bool(context)
        out = self.sublayer.forward(x, *context, **options)
        return self.norm.forward(self.dropout.forward(out) + x)
        --
        d_sum = self.norm.backward(d_y)
        d = self.sublayer.backward(self.dropout.backward(d_sum))
        return (d[0] + d_sum, *d[1:]) if self.many else d + d_sum
        --
        self.many = bool(context)
        out = self.sublayer.forward(self.norm.forward(x), *context, **options)
        return x + self.dropout.forward(out)
        --
        d = self.sublayer.backward(self.dropout.backward(d_y))
        d_x = d_y + self.norm.backward(d[0] if self.many else d)
        return (d_x, *d[1:]) if self.many else d_x
    """,
    "rms_norm": """
        self.x = x
        self.r = np.sqrt((self.x**2).mean(-1, keepdims=True) + self.eps)
        return self.gain.value * x / self.r
        --
        x, r, g = self.x, self.r, d_y * self.gain.value
        self.gain.grad += (d_y * x / r).sum(tuple(range(x.ndim - 1)))
        return g / r - x * (g * x).mean(-1, keepdims=True) / r**3
    """,
    "masks": """
        return (ids == 0).reshape(len(ids), 1, 1, -1)
        --
        return np.triu(np.ones((length, length), bool), 1)
    """,
    "attention": """
        self.q, self.k, self.v, self.scale = query, key, value, query.shape[-1] ** -0.5
        scores = (query * self.scale) @ key.swapaxes(-1, -2)
        self.weights = self.softmax.forward(scores, hide=hide)
        self.w = self.dropout.forward(self.weights)
        return self.w @ value
        --
        d_w = self.dropout.backward(d_y @ self.v.swapaxes(-1, -2))
        d_s = self.softmax.backward(d_w) * self.scale
        return [d_s @ self.k, d_s.swapaxes(-1, -2) @ self.q, self.w.swapaxes(-1, -2) @ d_y]
    """,
    "multi_head": """
        self.split = lambda a: np.stack(np.split(a, self.num_heads, axis=-1), axis=1)
        self.join = lambda a: np.concatenate(list(a.swapaxes(0, 1)), axis=-1)
        q, k = self.query.forward(query), self.key.forward(key)
        parts = map(self.split, (q, k, self.value.forward(value)))
        return self.output.forward(self.join(self.attention.forward(*parts, hide=hide)))
        --
        d_heads = self.split(self.output.backward(d_y))
        d_q, d_k, d_v = map(self.join, self.attention.backward(d_heads))
        return self.query.backward(d_q), self.key.backward(d_k), self.value.backward(d_v)
        --
        return self.heads.forward(x, x, x, hide=hide)
        --
        return sum(self.heads.backward(d_y))
        --
        return self.heads.forward(x, memory, memory, hide=hide)
        --
        d = self.heads.backward(d_y)
        return d[0], d[1] + d[2]
    """,
    "rotary": """
        length, d = x.shape[-2:]
        speeds = self.base ** (-2 * np.arange(d // 2) / d)
        self.turn = np.exp(1j * np.outer(np.arange(start, start + length), speeds))
        z = (x[..., ::2] + 1j * x[..., 1::2]) * self.turn
        return np.stack([z.real, z.imag], -1).reshape(x.shape).astype(x.dtype)
        --
        z = (d_y[..., ::2] + 1j * d_y[..., 1::2]) / self.turn
        return np.stack([z.real, z.imag], -1).reshape(d_y.shape).astype(d_y.dtype)
    """,
    "encoder_layer": """
        return self.feed_forward.forward(self.self_attention.forward(x, hide=hide))
        --
        return self.self_attention.backward(self.feed_forward.backward(d_y))
        --
        for layer in self.layers:
            x = layer.forward(x, hide=hide)
        return self.norm.forward(x)
        --
        d = self.norm.backward(d_y)
        for layer in self.layers[::-1]:
            d = layer.backward(d)
        return d
    """,
    "decoder_layer": """
        a = self.self_attention.forward(x, hide=hide)
        return self.feed_forward.forward(self.cross_attention.forward(a, memory, hide=hide_memory))
        --
        d_a, d_memory = self.cross_attention.backward(self.feed_forward.backward(d_y))
        return self.self_attention.backward(d_a), d_memory
        --
        for layer in self.layers:
            x = layer.forward(x, memory, hide=hide, hide_memory=hide_memory)
        return self.norm.forward(x)
        --
        d_x, total = self.norm.backward(d_y), 0
        for layer in self.layers[::-1]:
            d_x, d_memory = layer.backward(d_x)
            total = total + d_memory
        return d_x, total
    """,
    "transformer": """
        return self.dropout.forward(self.positions.forward(self.embedding.forward(ids)))
        --
        return self.embedding.backward(self.positions.backward(self.dropout.backward(d_y)))
        --
        target = self.target_input.forward(decoder_input_ids)
        pads = padding_mask(source_ids)
        memory = self.encoder.forward(self.source_input.forward(source_ids), hide=pads)
        hide = look_ahead_mask(target.shape[1]) | padding_mask(decoder_input_ids)
        decoded = self.decoder.forward(target, memory, hide=hide, hide_memory=pads)
        return self.output.forward(decoded)
        --
        d_target, d_memory = self.decoder.backward(self.output.backward(d_y))
        self.source_input.backward(self.encoder.backward(d_memory))
        self.target_input.backward(d_target)
    """,
    "swiglu": """
        self.a, self.b = self.gate.forward(x), self.expand.forward(x)
        s = 1 / (1 + np.exp(-self.a))
        self.act, self.slope = self.a * s, s + self.a * s * (1 - s)
        return self.contract.forward(self.act * self.b)
        --
        d = self.contract.backward(d_y)
        return self.gate.backward(d * self.b * self.slope) + self.expand.backward(d * self.act)
    """,
    "adam": """
        (b1, b2), g, t = self.betas, parameter.grad, self.steps
        m, v = self.state[parameter]
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
        self.state[parameter] = [m, v]
        move = m / (1 - b1**t) / (np.sqrt(v / (1 - b2**t)) + self.eps)
        parameter.value = parameter.value - self.lr * (move + self.weight_decay * parameter.value)
    """,
    "greedy": """
        out = []
        while len(out) < limit:
            token = np.argmax(next_log_probs([START_ID] + out))
            if token == END_ID:
                break
            out.append(token)
        return out
    """,
    "beam": """
        alive, done = [(0.0, [])], []
        for length in range(1, limit + 1):
            pool = []
            for total, words in alive:
                for token, log_p in enumerate(next_log_probs([START_ID] + words)):
                    pool.append((total + log_p, words + [token]))
            pool.sort(key=lambda item: -item[0])
            alive = [item for item in pool[:beam_size] if item[1][-1] != END_ID]
            penalty = ((5 + length) / 6) ** length_penalty
            done += [(s / penalty, w[:-1]) for s, w in pool[:beam_size] if w[-1] == END_ID]
        return max(done or alive, key=lambda item: item[0])[1]
    """,
    "gpt_block": """
        n = self.attention_norm.forward(x)
        future = np.triu(np.ones((x.shape[1], x.shape[1]), bool), 1)
        x = x + self.attention.forward(n, n, n, hide=future)
        return x + self.feed_forward.forward(self.feed_forward_norm.forward(x))
        --
        d = d_y + self.feed_forward_norm.backward(self.feed_forward.backward(d_y))
        return d + self.attention_norm.backward(sum(self.attention.backward(d)))
    """,
    "sampling": """
        order = sorted(range(len(logits)), key=lambda i: (-logits[i], i))
        if temperature == 0:
            return np.arange(len(logits)) == order[0]
        order = order[:top_k]
        p = np.exp((logits[order] - max(logits)) / temperature)
        p = p / p.sum()
        p = p * (np.cumsum(p) - p < top_p)
        out = np.zeros(len(logits))
        out[order] = p / p.sum()
        return out
        --
        return np.argmax(np.cumsum(chances) > uniform * sum(chances))
    """,
    "gelu": """
        self.x, self.t = x, np.tanh(_ROOT * (x + _CUBIC * x**3))
        return x * (1 + self.t) / 2
        --
        inner = _ROOT * (1 + 3 * _CUBIC * self.x**2)
        return d_y * (1 + self.t + self.x * (1 - self.t**2) * inner) / 2
        --
        return self.contract.forward(self.gelu.forward(self.expand.forward(x)))
        --
        return self.expand.backward(self.gelu.backward(self.contract.backward(d_y)))
    """,
    "grouped_query": """
        self.group = np.arange(self.num_heads) // (self.num_heads // self.num_groups)
        q = split_heads(self.query.forward(query), self.num_heads)
        k = split_heads(self.key.forward(key), self.num_groups)[:, self.group]
        v = split_heads(self.value.forward(value), self.num_groups)[:, self.group]
        return self.output.forward(merge_heads(self.attention.forward(q, k, v, hide=hide)))
        --
        d_q, *d_kv = self.attention.backward(split_heads(self.output.backward(d_y), self.num_heads))
        groups = range(self.num_groups)
        d_k, d_v = [np.stack([d[:, self.group == g].sum(1) for g in groups], 1) for d in d_kv]
        pairs = [(self.query, d_q), (self.key, d_k), (self.value, d_v)]
        return [layer.backward(merge_heads(d)) for layer, d in pairs]
    """,
    "t5_bias": """
        Q, K = scores.shape[2:]
        offset = np.arange(K)[None, :] - np.arange(K - Q, K)[:, None]
        self.rows = bucket_of(offset, self.num_buckets, self.max_distance, self.causal)
        return scores + self.table.value.T[:, self.rows]
        --
        for row in np.unique(self.rows):
            self.table.grad[row] += d_y[:, :, self.rows == row].sum((0, 2))
        return d_y
    """,
    "lora": """
        self.x = x.reshape(-1, x.shape[-1])
        return x @ self.weight + (x @ self.down.value) @ self.up.value
        --
        d = d_y.reshape(len(self.x), -1)
        self.up.grad += (self.x @ self.down.value).T @ d
        self.down.grad += self.x.T @ (d @ self.up.value.T)
        return d_y @ self.weight.T + d_y @ self.up.value.T @ self.down.value.T
        --
        return self.weight + self.down.value @ self.up.value
    """,
    "answer_log_prob": """
        z = logits - logits.max(-1, keepdims=True)
        self.logs = z - np.log(np.exp(z).sum(-1, keepdims=True))
        self.hot = np.eye(z.shape[-1], dtype=z.dtype)[target_ids]
        return (self.logs * self.hot).sum(-1)
        --
        return d_y[..., None] * (self.hot - np.exp(self.logs))
        --
        self.mask, self.blank = answer[:, 1:], 0 * logits
        return (self.tokens.forward(logits[:, :-1], ids[:, 1:]) * self.mask).sum(1)
        --
        d = self.blank.copy()
        d[:, :-1] = self.tokens.backward(d_y[:, None] * self.mask)
        return d
    """,
    "distillation": """
        t = self.temperature
        p, q = (np.exp(z / t - (z / t).max(-1, keepdims=True)) for z in (logits, teacher_logits))
        self.p, self.q = p / p.sum(-1, keepdims=True), q / q.sum(-1, keepdims=True)
        self.n = logits.size // logits.shape[-1]
        return t * t * (self.q * np.log(self.q / self.p)).sum() / self.n
        --
        return d_loss * self.temperature * (self.p - self.q) / self.n
    """,
    "dpo_loss": """
        self.z = self.beta * (chosen - rejected - reference_chosen + reference_rejected)
        return np.logaddexp(0, -self.z).mean()
        --
        d = d_loss * self.beta * (np.tanh(self.z / 2) - 1) / 2 / len(self.z)
        return d, -d
    """,
    "grpo_loss": """
        return np.array([(row - row.mean()) / (row.std() + 1e-6) for row in rewards])
        --
        r, a = np.exp(log_probs - old), advantages[:, None].astype(log_probs.dtype)
        held = ((a > 0) & (r > 1 + self.clip)) | ((a < 0) & (r < 1 - self.clip))
        e, w = np.exp(reference - log_probs), answer / answer.sum()
        self.d = (w * (self.kl_weight * (1 - e) - r * a * ~held)).astype(log_probs.dtype)
        gain = np.where(held, r.clip(1 - self.clip, 1 + self.clip), r) * a
        return (w * (self.kl_weight * (e - np.log(e) - 1) - gain)).sum()
        --
        return d_loss * self.d
    """,
    "online_softmax": """
        top = np.hstack([peak, scores]).max(1)[:, None]
        old, new = np.exp(peak - top), np.exp(scores - top)
        return top, total * old + new.sum(1)[:, None], mix * old + new @ value
    """,
    "block_backward": """
        root = np.sqrt(query.shape[1])
        a = np.exp(query @ key.T / root - log_sum_exp)
        d_a = d_out @ value.T
        d_p = a * (d_a - np.einsum("qe,qe->q", d_out, out)[:, None]) / root
        return d_p @ key, d_p.T @ query, a.T @ d_out
    """,
    "recompute": """
        d, d_weights = d_y, []
        for i in range(len(weights) - 1, -1, -1):
            x = kept[i // every]
            for w in weights[i - i % every : i]:
                x = x + np.tanh(x @ w)
            d_p = d / np.cosh(x @ weights[i]) ** 2
            d, d_weights = d + d_p @ weights[i].T, [x.T @ d_p, *d_weights]
        return d, np.array(d_weights)
    """,
    "experts": """
        p = self.softmax.forward(self.router.forward(x))
        self.m = p >= np.sort(p)[:, [-self.top_k]]
        self.s = (p * self.m).sum(1)[:, None]
        self.g, self.o = p * self.m / self.s, np.zeros((*p.shape, x.shape[1]), x.dtype)
        for e, expert in enumerate(self.experts):
            self.o[self.m[:, e], e] = expert.forward(x[self.m[:, e]])
        self.y = (self.g[..., None] * self.o).sum(1)
        return self.y
        --
        d_p = self.m * ((self.o - self.y[:, None]) * d_y[:, None]).sum(2) / self.s
        d_x = self.router.backward(self.softmax.backward(d_p))
        for e, expert in enumerate(self.experts):
            d_x[self.m[:, e]] += expert.backward((self.g[:, [e]] * d_y)[self.m[:, e]])
        return d_x
    """,
    "balancing": """
        n, real = probs.shape[1], ~hide[:, None]
        f = ((chosen[..., None] == np.arange(n)).sum(1) * real).sum(0) / real.sum()
        d = real * f * n / real.sum()
        return (d * probs).sum(), d
    """,
    "running_sum": """
        self.q, self.k, self.v, self.s = query, key, value, [0]
        for k, v in zip(key, value):
            self.s.append(self.s[-1] + np.outer(k, v))
        return np.array([q @ s for q, s in zip(query, self.s[1:])])
        --
        d_s, d_q, d_k, d_v = 0, *map(np.zeros_like, (self.q, self.k, self.v))
        for t in reversed(range(len(d_y))):
            d_s = d_s + np.outer(self.q[t], d_y[t])
            d_q[t], d_k[t], d_v[t] = self.s[t + 1] @ d_y[t], d_s @ self.v[t], self.k[t] @ d_s
        return d_q, d_k, d_v
    """,
    "delta_rule": """
        self.x = [np.moveaxis(x, key.ndim - 2, 0) for x in (query, key, value, beta, decay)]
        self.s, out = [0 * self.x[1][0][..., None] * self.x[2][0][..., None, :]], []
        for q, k, v, b, a in zip(*self.x):
            f = a[..., None, None] * self.s[-1]
            u = b[..., None] * (v - (k[..., None] * f).sum(-2))
            self.s.append(f + k[..., None] * u[..., None, :])
            out.append((q[..., None] * self.s[-1]).sum(-2))
        return np.stack(out, -2)
        --
        g, found = 0, []
        for t in reversed(range(d_y.shape[-2])):
            (q, k, v, b, a), d = (x[t] for x in self.x), d_y[..., t, None, :]
            f = a[..., None, None] * self.s[t]
            g = g + q[..., None] * d
            e, d_u = v - (k[..., None] * f).sum(-2), (k[..., None] * g).sum(-2)
            u, d_v = (b[..., None, None] * z[..., None, :] for z in (e, d_u))
            d_k = (g * u - f * d_v).sum(-1)
            g = g - k[..., None] * d_v
            d_q, d_a = (self.s[t + 1] * d).sum(-1), (g * self.s[t]).sum((-2, -1))
            found.insert(0, (d_q, d_k, d_v[..., 0, :], (d_u * e).sum(-1), d_a))
            g = a[..., None, None] * g
        return tuple(np.stack(each, d_y.ndim - 2) for each in zip(*found))
    """,
    "attribution": """
        d = np.zeros(logits.shape)
        d[:, -1] = (np.eye(d.shape[2])[right] - np.eye(d.shape[2])[wrong]) / len(d)
        return np.vdot(d, logits), d
        --
        return np.einsum("bhtd,bhtd->ht", d_corrupted, clean - corrupted)
    """,
    "unbroadcast": """
        full = (1,) * (gradient.ndim - len(shape)) + shape
        return gradient.sum(tuple(i for i, n in enumerate(full) if n == 1)).reshape(shape)
    """,
    "graph_order": """
        order, d = [], np.eye(len(roads))[output]
        def visit(i):
            if i not in order:
                [visit(j) for j, _ in roads[i]]
                order.append(i)
        visit(output)
        for i in order[::-1]:
            for j, slope in roads[i]:
                d[j] += slope * d[i]
        return d
    """,
    "tape": """
        g = [0 * v for v in values[:-1]] + [d_output]
        for r, op, ins in tape[::-1]:
            for n, i in enumerate(ins):
                d, other = g[r], values[ins[-1 - n]]
                if op == "matmul":
                    d = other.swapaxes(-1, -2) @ d if n else d @ other.swapaxes(-1, -2)
                else:
                    d = d * {"add": 1, "multiply": other, "tanh": 1 - values[r] ** 2}[op]
                full = (1,) * (d.ndim - g[i].ndim) + g[i].shape
                d = d.sum(tuple(a for a, s in enumerate(full) if s == 1)).reshape(g[i].shape)
                g[i] = g[i] + d
        return g
    """,
}


class Wrong(NamedTuple):
    name: str
    mistake: str
    passes: str  # the one part that still passes, if any; "nothing" if it is far from the task
    changes: tuple[str, ...]  # old text, new text, old text, new text...

    def source(self):
        text = right(self.name)
        for old, new in zip(self.changes[::2], self.changes[1::2], strict=True):
            assert old in text, f"{self.name} has no {old!r}"
            text = text.replace(old, new)
        return text


def filled(name, bodies):
    """The starter, with these bodies in its first gaps. The upstream gradient is always d_y."""
    text = starters.starter(exercise_named(name))
    text = re.sub(r"def backward\(self, \w+\)", "def backward(self, d_y)", text)
    for body in bodies:
        before, after = text.split(GAP, 1)
        indent = before.rpartition("\n")[2]
        text = before + textwrap.indent(body, indent).lstrip() + after
    return text


def right(name):
    return filled(name, textwrap.dedent(RIGHT[name]).strip().split("\n--\n"))


def _wrong(name, mistake, passes, *changes):
    return Wrong(name, mistake, passes, changes)


# Where "backward" passes, forward is wrong and backward matches it, so that a gradient check
# alone would find nothing. test_grading.py checks that too.
# fmt: off
WRONG = [
    _wrong("central_differences", "one-sided", "", "old - step", "old", "(2 * step)", "step"),
    _wrong("central_differences", "no factor of 2", "", "(2 * step)", "step"),
    _wrong("central_differences", "x not restored", "", "x.flat[i] = old\n", "pass\n"),
    _wrong("linear", "no bias", "backward", "value + self.bias.value", "value",
           "self.bias.grad = self.bias.grad + d_rows.sum(0)", "pass"),
    _wrong("linear", "= for +=", "forward", "self.weight.grad += rows", "self.weight.grad = rows"),
    _wrong("linear", "mean for sum", "forward", "d_y.sum(lead)", "d_y.mean(lead)"),
    _wrong("relu", "the wrong half", "nothing", "x >= 0", "x <= 0"),
    _wrong("relu", "leaky", "backward", "self.on = x >= 0", "self.on = np.where(x >= 0, 1, 0.01)",
           "np.where(self.on, x, 0)", "self.on * x"),
    _wrong("feed_forward", "no dropout", "backward", '"dropout", ', ""),
    _wrong("add_norm", "no dropout", "backward", "self.dropout.forward", "",
           "self.dropout.backward", ""),
    _wrong("swiglu", "twice too large", "backward", "self.a * s, s + self.a * s * (1 - s)",
           "2 * self.a * s, 2 * s + 2 * self.a * s * (1 - s)"),
    _wrong("relu", "mask from d_y", "forward", "d_y * self.on", "d_y * (d_y > 0)"),
    _wrong("relu", "d_y overwritten", "forward", "return d_y * self.on",
           "d_y *= self.on; return d_y"),
    _wrong("feed_forward", "ReLU last", "backward", '"relu", "dropout", "contract"',
           '"dropout", "contract", "relu"'),
    _wrong("feed_forward", "ReLU skipped", "forward", "reversed(self.order)",
           '["contract", "dropout", "expand"]'),
    _wrong("softmax", "wrong axis", "backward", "axis=-1", "axis=0", "sum(-1,", "sum(0,"),
    _wrong("softmax", "overflow", "backward", "x - x.max(axis=-1, keepdims=True)", "x"),
    _wrong("softmax", "diagonal only", "forward", "(d_y - (d_y * self.y).sum(-1, keepdims=True))",
           "(1 - self.y) * d_y"),
    _wrong("cross_entropy", "padding counted", "backward", "int(real.sum())", "real.size"),
    _wrong("cross_entropy", "no smoothing", "backward", "= self.label_smoothing,", "= 0.0,"),
    _wrong("cross_entropy", "padding gets a gradient", "forward", "wanted) * real", "wanted)"),
    _wrong("cross_entropy", "d_loss ignored", "forward", "self.d * d_loss", "self.d"),
    _wrong("bpe_merge", "either order", "", "(out[-1], symbol) == pair",
           "{out[-1], symbol} == set(pair)"),
    _wrong("bpe_merge", "only once", "", "if out and", "if out and joined not in out and"),
    _wrong("embedding", "no scale", "backward", " * self.scale", ""),
    _wrong("embedding", "repeats lost", "forward",
           "zip(self.ids.ravel(), d_y.reshape(-1, d_y.shape[-1]))", "[(self.ids, d_y)]"),
    _wrong("positions", "unpaired exponents", "backward", "(c - c % 2)", "c"),
    _wrong("positions", "start ignored", "backward", "x.shape[1]) + start", "x.shape[1])"),
    _wrong("positions", "one sentence only", "forward", "d_y.sum(0)", "d_y[0]"),
    _wrong("dropout", "no scale", "backward", " / (1 - self.rate)", ""),
    _wrong("dropout", "on in eval", "backward", "if self.training:", "if True:"),
    _wrong("dropout", "keeps with the rate", "backward", "1, 1 - self.rate,", "1, self.rate,"),
    _wrong("dropout", "whole columns", "backward", "rate, x.shape)", "rate, x.shape[-1])"),
    _wrong("dropout", "mask redrawn", "forward", "d_y * self.mask",
           "d_y * (self.rng.random(d_y.shape) > self.rate) / (1 - self.rate)"),
    _wrong("layer_norm", "D - 1", "backward", "x.var(-1,", "x.var(-1, ddof=1,", "/ width",
           "/ (width - 1)"),
    _wrong("layer_norm", "no eps", "backward", " + self.eps", ""),
    _wrong("layer_norm", "no mean term", "forward", " - d_c.mean(-1, keepdims=True)", ""),
    _wrong("layer_norm", "gain ignored", "forward", "g = d_y * self.gain.value", "g = d_y"),
    _wrong("add_norm", "no residual", "backward", "return x + self", "return self", "d_y + self",
           "self"),
    _wrong("add_norm", "residual forgotten", "forward", "else d + d_sum", "else d"),
    _wrong("add_norm", "context's gradient lost", "forward", "(d_x, *d[1:])", "d_x"),
    _wrong("rms_norm", "sum for mean", "backward", ".mean(", ".sum("),
    _wrong("rms_norm", "root held constant", "forward",
           " - x * (g * x).mean(-1, keepdims=True) / r**3", ""),
    _wrong("masks", "hides itself", "", "bool), 1)", "bool))"),
    _wrong("masks", "True for visible", "", "ids == 0", "ids != 0"),
    _wrong("masks", "floats", "", "length), bool)", "length))"),
    _wrong("masks", "no head axis", "", "1, 1, -1", "1, -1"),
    _wrong("attention", "no scale", "backward", "query.shape[-1] ** -0.5", "1.0"),
    _wrong("attention", "mask ignored", "backward", "scores, hide=hide", "scores"),
    _wrong("attention", "no scale in backward", "forward", "(d_w) * self.scale", "(d_w)"),
    _wrong("multi_head", "reshape without transpose", "backward",
           "np.stack(np.split(a, self.num_heads, axis=-1), axis=1)",
           "a.reshape(len(a), self.num_heads, a.shape[1], -1)",
           "np.concatenate(list(a.swapaxes(0, 1)), axis=-1)", "a.reshape(len(a), a.shape[2], -1)"),
    _wrong("multi_head", "not summed", "forward", "sum(self.heads.backward(d_y))",
           "self.heads.backward(d_y)[0]"),
    _wrong("rotary", "clockwise", "backward", "np.exp(1j", "np.exp(-1j"),
    _wrong("rotary", "turned on, not back", "forward", "/ self.turn", "* self.turn"),
    _wrong("encoder_layer", "mask dropped", "backward", "layer.forward(x, hide=hide)",
           "layer.forward(x)"),
    _wrong("encoder_layer", "not reversed", "forward", "self.layers[::-1]", "self.layers"),
    _wrong("decoder_layer", "memory unmasked", "backward", "memory, hide=hide_memory)", "memory)"),
    _wrong("decoder_layer", "not summed", "forward", "total + d_memory", "d_memory"),
    _wrong("transformer", "sees the future", "backward", "look_ahead_mask(target.shape[1]) | ", ""),
    _wrong("transformer", "a branch forgotten", "forward", "self.target_input.backward(d_target)",
           "pass"),
    _wrong("swiglu", "sigmoid for silu", "backward", "self.a * s, s + self.a * s *", "s, s *"),
    _wrong("swiglu", "no product rule", "forward", "s + self.a * s * (1 - s)", "s"),
    _wrong("adam", "no correction", "", " / (1 - b1**t)", "", " / (1 - b2**t)", ""),
    _wrong("adam", "means not kept", "", "self.state[parameter] = [m, v]", "pass"),
    _wrong("adam", "eps inside the root", "", "b2**t)) + self.eps)", "b2**t) + self.eps))"),
    _wrong("greedy", "one too many", "", "len(out) < limit", "len(out) <= limit"),
    _wrong("greedy", "last token only", "", "[START_ID] + out", "[START_ID] + out[-1:]"),
    _wrong("beam", "last step only", "", "total + log_p", "log_p"),
    _wrong("beam", "no penalty", "", "s / penalty", "s"),
    _wrong("beam", "END_ID not counted", "", "(5 + length)", "(4 + length)"),
    _wrong("beam", "START_ID counted", "", "(5 + length)", "(6 + length)"),
    _wrong("beam", "first to finish", "", "pool = []", "pool = []\n        if done: break"),
    _wrong("beam", "refills", "", "pool[:beam_size] if item[1][-1] != END_ID]",
           "pool if item[1][-1] != END_ID][:beam_size]"),
    _wrong("beam", "stops at beam_size finished", "", "pool = []",
           "pool = []\n        if len(done) >= beam_size: break"),
    _wrong("beam", "stops when the best is ahead", "", "pool = []",
           "pool = []\n        if done and alive and max(done)[0] > alive[0][0]: break"),
    _wrong("beam", "the unfinished compete", "", "done or alive", "done + alive"),
    _wrong("beam", "one heir each", "", "alive = [item for item in pool[:beam_size]",
           "pool = sorted({str(i[1][:-1]): i for i in pool[::-1]}.values(), reverse=True) "
           "if length > 1 else pool\n        alive = [item for item in pool[:beam_size]"),
    _wrong("dropout", "global random state", "backward", "self.rng.bin", "np.random.bin"),
    _wrong("attention", "an old mask lingers", "backward", "scores, hide=hide",
           "scores, hide=vars(self).setdefault('old', hide) if hide is not None "
           "else vars(self).get('old')"),
    _wrong("rotary", "keeps its first angles", "backward", "start + length), speeds))",
           "start + length), speeds)); self.turn = vars(self).setdefault('old', self.turn)"),
    _wrong("beam", "one too wide", "", "pool[:beam_size]", "pool[: beam_size + 1]"),
    _wrong("gpt_block", "sees the future", "backward", ", hide=future", ""),
    _wrong("gpt_block", "the query alone", "forward", "sum(self.attention.backward(d))",
           "self.attention.backward(d)[0]"),
    _wrong("gpt_block", "residual forgotten", "forward", "return d + self", "return self"),
    _wrong("sampling", "stops short of top_p", "", "np.cumsum(p) - p < top_p",
           "np.cumsum(p) <= max(top_p, p[0]) + 1e-9"),
    _wrong("sampling", "top_p of all tokens", "", "p = p / p.sum()",
           "p = p / np.exp((logits - max(logits)) / temperature).sum()"),
    _wrong("sampling", "not summing to 1", "", "out[order] = p / p.sum()", "out[order] = p"),
    _wrong("sampling", "left sorted", "", "out[order] =", "out[: len(p)] ="),
    _wrong("sampling", "the higher id wins", "", "[i], i)", "[i], -i)"),
    _wrong("sampling", "times the temperature", "", ") / temperature", ") * temperature"),
    _wrong("sampling", "a sum short of 1", "", " * sum(chances)", ""),
    _wrong("sampling", "picks what has no chance", "", "> uniform", ">= uniform"),
    _wrong("gelu", "no cubic", "backward", "_CUBIC = 0.044715", "_CUBIC = 0.0"),
    _wrong("gelu", "the cubic's 3 lost", "forward", "3 * _CUBIC", "_CUBIC"),
    _wrong("gelu", "the exact GELU's slope", "forward", "(1 - self.t**2) * inner",
           "np.exp(-self.x**2 / 2) * _ROOT"),
    _wrong("grouped_query", "tiled", "backward", "// (self.num_heads // self.num_groups)",
           "% self.num_groups"),
    _wrong("grouped_query", "mean for sum", "forward", ".sum(1)", ".mean(1)"),
    _wrong("t5_bias", "query minus key", "backward", "bucket_of(offset, self",
           "bucket_of(-offset, self"),
    _wrong("t5_bias", "queries from 0", "backward", "np.arange(K - Q, K)", "np.arange(Q)"),
    _wrong("t5_bias", "one pair for each bucket", "forward", ".sum((0, 2))", ".sum(0)[:, -1]"),
    _wrong("lora", "scaled by the rank", "backward", "(x @ self.down.value) @ self.up.value",
           "(x @ self.down.value) @ self.up.value / 2", "self.x), -1)", "self.x), -1) / 2",
           "+ d_y @ self.up", "+ d_y / 2 @ self.up"),
    _wrong("lora", "merged in place", "backward", "return self.weight + self.down",
           "self.weight += self.down.value @ self.up.value; return self.weight  # "),
    _wrong("lora", "the frozen road forgotten", "forward", "d_y @ self.weight.T + ", ""),
    _wrong("answer_log_prob", "a mean for the sum", "backward", "answer[:, 1:]",
           "answer[:, 1:] / np.maximum(answer.sum(1, keepdims=True), 1)"),
    _wrong("answer_log_prob", "the mask is not shifted", "nothing", "answer[:, 1:]",
           "answer[:, :-1]"),
    _wrong("answer_log_prob", "said minus wanted", "forward", "self.hot - np.exp(self.logs)",
           "np.exp(self.logs) - self.hot"),
    _wrong("distillation", "a sum over rows", "backward", "logits.size // logits.shape[-1]", "1"),
    _wrong("distillation", "no temperature", "forward", "d_loss * self.temperature", "d_loss"),
    _wrong("dpo_loss", "no reference", "backward", " - reference_chosen + reference_rejected", ""),
    _wrong("dpo_loss", "no beta", "forward", "d_loss * self.beta", "d_loss"),
    _wrong("grpo_loss", "the ratio against the reference", "backward", "log_probs - old",
           "log_probs - reference"),
    _wrong("grpo_loss", "clipped tokens get a gradient", "forward", " * ~held", ""),
    _wrong("online_softmax", "the mix is not shrunk", "", "mix * old", "mix"),
    _wrong("online_softmax", "the block's own peak", "", "np.hstack([peak, scores])", "scores"),
    _wrong("block_backward", "an average over the block", "", '"qe,qe->q", d_out, out',
           '"qn,qn->q", d_a, a'),
    _wrong("block_backward", "no scale going back", "", "None]) / root", "None])"),
    _wrong("recompute", "the kept input for all", "", "i - i % every : i", ":0"),
    _wrong("recompute", "no short last stretch", "", "range(len(weights) - 1,",
           "range(len(weights) // every * every - 1,"),
    _wrong("experts", "the total as a constant", "forward", "(self.o - self.y[:, None])", "self.o"),
    _wrong("experts", "one expert's gradient", "forward", "]] += expert", "]] = expert"),
    _wrong("experts", "gates that are not renormalised", "backward", "(p * self.m).sum(1)[:, None]",
           "1", "(self.o - self.y[:, None])", "self.o"),
    _wrong("experts", "every expert on every row", "backward",
           "forward(x[self.m[:, e]])", "forward(x)[self.m[:, e]]",
           "d_x[self.m[:, e]] += expert.backward((self.g[:, [e]] * d_y)[self.m[:, e]])",
           "d_x += expert.backward(self.g[:, [e]] * d_y)"),
    _wrong("running_sum", "a memory that is replaced", "nothing", "self.s[-1] + np", "np",
           "d_s = d_s + np", "d_s = np"),
    _wrong("running_sum", "attention's scale", "backward", "[q @ s for", "[q @ s / 3**0.5 for",
           "(self.q, self.k, self.v))", "(self.q, self.k, self.v)); d_y = d_y / 3**0.5"),
    _wrong("delta_rule", "the value in the place of the error", "backward",
           "(v - (k[..., None] * f).sum(-2))", "v", "v - (k[..., None] * f).sum(-2),", "v,",
           "(g * u - f * d_v)", "(g * u)", "g = g - k[..., None] * d_v", "pass"),
    _wrong("attribution", "no mean", "", " / len(d)", ""),
    _wrong("attribution", "the other direction", "", "clean - corrupted", "corrupted - clean"),
    _wrong("unbroadcast", "a mean", "", "gradient.sum(", "gradient.mean("),
    _wrong("unbroadcast", "no axis is kept", "", ".reshape(shape)", ""),
    _wrong("graph_order", "by their numbers", "", "order[::-1]", "sorted(order)[::-1]"),
    _wrong("graph_order", "one share", "", "d[j] +=", "d[j] ="),
    _wrong("tape", "one share", "", "g[i] = g[i] + d", "g[i] = d"),
    _wrong("tape", "the first step first", "", "tape[::-1]", "tape"),
    _wrong("balancing", "padding is counted", "", "~hide[:, None]", "hide[:, None] | True"),
    _wrong("balancing", "shares of the choices", "", "f * n /", "f * n / f.sum() /"),
    _wrong("running_sum", "no carry", "forward", "d_s = d_s + np", "d_s = np"),
    _wrong("running_sum", "first token first", "forward", "reversed(range(len(d_y)))",
           "range(len(d_y))"),
    _wrong("delta_rule", "the key used once", "forward", "(g * u - f * d_v)", "(g * u)"),
    _wrong("delta_rule", "a gradient that does not fade", "forward",
           "g = a[..., None, None] * g", "pass"),
]
# fmt: on

# Files that cost one exercise, whichever they stand in for, and what their author is told.
BROKEN = {
    "syntax error": ("def forward(self, x)\n", "SyntaxError"),
    "exit": ("import sys\nsys.exit(0)\n", "exit()"),
    "hard exit": ("import os\nos._exit(0)\n", "Python itself stopped"),
    "input": ("name = input('Your name? ')\n", "input()"),
    "import": ("import not_installed as a\na.b()\n", "not_installed is not one of your files"),
    "empty": ("", "no longer defines"),
    "flood": ("for _ in range(2000):\n    print('x' * 100_000)\n", "no longer defines"),
    "sabotage": (
        "import numpy\nnumpy.zeros = numpy.exp = None\nraise ValueError('oops')\n",
        "oops",
    ),
}
ENDLESS = {
    "endless loop": ("while True:\n    pass\n", "endless loop"),
    "endless flood": ("while True:\n    print('x' * 1000)\n", "endless loop"),
}
