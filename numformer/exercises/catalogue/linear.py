"""Wrong versions of Linear. Each class has one mistake."""

from numformer.core import Array
from numformer.layers import Linear
from numformer.layers.sums import as_rows


class Linear1(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += d_rows.T @ rows
        self.bias.grad += d_rows.sum(axis=0)
        d_x: Array = d_y @ self.weight.value.T
        return d_x


class Linear2(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += rows.T @ d_rows
        self.bias.grad += d_rows.sum(axis=0)
        d_x: Array = d_y @ self.weight.value
        return d_x


class Linear3(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += rows.T @ d_rows
        self.bias.grad += d_rows.mean(axis=0)
        d_x: Array = d_y @ self.weight.value.T
        return d_x


class Linear4(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += rows.T @ d_rows / len(d_y)
        self.bias.grad += d_rows.sum(axis=0)
        d_x: Array = d_y @ self.weight.value.T
        return d_x


class Linear5(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += rows.T @ d_rows
        self.bias.grad = self.bias.grad + d_y.sum(axis=0)
        d_x: Array = d_y @ self.weight.value.T
        return d_x


class Linear6(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad = rows.T @ d_rows
        self.bias.grad += d_rows.sum(axis=0)
        d_x: Array = d_y @ self.weight.value.T
        return d_x


class Linear7(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += rows.T @ d_rows
        d_x: Array = d_y @ self.weight.value.T
        return d_x


class Linear8(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad -= rows.T @ d_rows
        self.bias.grad -= d_rows.sum(axis=0)
        d_x: Array = d_y @ self.weight.value.T
        return d_x


class Linear9(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += rows.T @ d_rows
        self.bias.grad += d_rows.sum()
        d_x: Array = d_y @ self.weight.value.T
        return d_x
