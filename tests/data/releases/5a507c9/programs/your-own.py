import numpy as np

import numformer as nf
from numformer.layers import ReLU


class Tanh(nf.Layer):
    def forward(self, x):
        y = np.tanh(x)
        self.remember(y)  # or self.y = y
        return y

    def backward(self, d_y):
        (y,) = self.recall()
        return d_y * (1 - y**2)

rng = np.random.default_rng(0)
nf.assert_gradients(Tanh(), rng.normal(size=(2, 3, 5)))  # or print(nf.check_gradients(...))

translator = nf.load()
nf.swap_layers(translator.model, ReLU, Tanh)
print(translator.translate(["A dog runs."]))  # it babbles: its weights were trained for ReLU

class BatchNorm(nf.Layer):
    """Normalises each column of (N, D). In eval mode, it uses the running averages."""

    def __init__(self, width):
        self.gain = nf.Parameter(np.ones(width, np.float32))
        self.mean, self.variance = np.zeros(width, np.float32), np.ones(width, np.float32)

    def forward(self, x):
        mean, variance = self.mean, self.variance
        if self.training:  # model.train() and model.eval() set this
            mean, variance = x.mean(axis=0), x.var(axis=0)
            self.mean = 0.9 * self.mean + 0.1 * mean
            self.variance = 0.9 * self.variance + 0.1 * variance
        std = np.sqrt(variance + 1e-5)
        normed = (x - mean) / std
        self.remember(normed, std)
        return normed * self.gain.value

    def backward(self, d_y):
        normed, std = self.recall()
        self.gain.grad += (d_y * normed).sum(axis=0)
        d = d_y * self.gain.value
        if self.training:  # x also moved the mean and the variance
            d = d - d.mean(axis=0) - normed * (d * normed).mean(axis=0)
        return d / std


class Classifier(nf.Layer):
    def __init__(self):
        self.layers = [nf.Linear(2, 16, rng=1), BatchNorm(16), Tanh(), nf.Linear(16, 3, rng=2)]

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, d):
        for layer in reversed(self.layers):
            d = layer.backward(d)
        return d


x = rng.normal(size=(90, 2)).astype(np.float32)
labels = (x > 0).sum(axis=1)  # 0, 1 or 2
model = Classifier()
nf.assert_gradients(model, x[:5])

trainer = nf.Trainer(model, nf.Adam(model.parameters(), lr=0.03), ignore_id=None)
for _ in range(200):
    loss = trainer.step(x, labels)  # the model's inputs, then the targets
assert trainer.loss(x, labels) < 0.2  # in eval mode; each layer then has its own mode back

plain, criterion = Classifier(), nf.CrossEntropy(ignore_id=None)
optimizer = nf.Adam(plain.parameters(), lr=0.03)
for _ in range(200):
    plain.zero_grad()
    criterion.forward(plain.forward(x), labels)
    plain.backward(criterion.backward())
    optimizer.step()
assert np.array_equal(plain.layers[0].weight.value, model.layers[0].weight.value)

with nf.record(model) as calls:
    trainer.step(x, labels)  # or any forward pass, and perhaps a backward one

call = calls["layers.2"]  # the Tanh; list(calls) gives every path, and "" is the model
print(call.inputs[0].shape, call.output.shape)
print("arrived:", np.abs(call.d_output).mean(), "passed on:", np.abs(call.d_inputs[0]).mean())

nf.save("classifier.npz", model)
loaded = nf.load("classifier.npz", model=Classifier()).model  # in eval mode, until .train()
assert np.array_equal(loaded.forward(x), model.eval().forward(x))

translator.save("tanh.npz")  # with its tokenizer
built = nf.load().model
nf.swap_layers(built, ReLU, Tanh)
print(nf.load("tanh.npz", model=built).translate(["A dog runs."]))
