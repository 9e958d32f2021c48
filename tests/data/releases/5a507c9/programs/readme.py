import numpy as np

import numformer as nf


def forward(x, h, w):
    y = np.tanh(x + h @ w)
    return y, (h, w, y)


def backward(d_y, cache):
    h, w, y = cache
    d_sum = d_y * (1 - y)
    return d_sum, d_sum @ w.T, h.T @ d_sum


rng = np.random.default_rng(0)
x, h, w = rng.normal(size=(2, 5)), rng.normal(size=(2, 3)), rng.normal(size=(3, 5))
print(nf.check_function(forward, backward, x, h, w))
