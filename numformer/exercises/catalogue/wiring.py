"""Wrong versions of the layers that only connect their children. Each class has one mistake."""

from typing import Any

from numformer.core import Array
from numformer.layers import FeedForward, PostNorm, PreNorm, SelfAttention
from numformer.model import Decoder


class SelfAttention1(SelfAttention):
    """x is query, key and value at once."""

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        return self.heads.forward(x, x, x, hide=hide)

    def backward(self, d_out: Array) -> Array:
        d_x, _, _ = self.heads.backward(d_out)
        return d_x


class SelfAttention2(SelfAttention):
    """x is query, key and value at once."""

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        return self.heads.forward(x, x, x, hide=hide)

    def backward(self, d_out: Array) -> Array:
        d_query, d_key, d_value = self.heads.backward(d_out)
        d_x: Array = (d_query + d_key + d_value) / 3
        return d_x


class PostNorm1(PostNorm):
    """y = LayerNorm(x + Dropout(sublayer(x)))."""

    def forward(self, x: Array, *context: Array, **options: Any) -> Array:
        branch = self.sublayer.forward(x, *context, **options)
        return self.norm.forward(x + self.dropout.forward(branch))

    def backward(self, d_y: Array) -> Any:
        d_sum = self.norm.backward(d_y)
        return self.sublayer.backward(self.dropout.backward(d_sum))


class PostNorm2(PostNorm):
    """y = LayerNorm(x + Dropout(sublayer(x)))."""

    def forward(self, x: Array, *context: Array, **options: Any) -> Array:
        branch = self.sublayer.forward(x, *context, **options)
        return self.norm.forward(x + self.dropout.forward(branch))

    def backward(self, d_y: Array) -> Any:
        d_sum = self.norm.backward(d_y)
        return d_sum + self.sublayer.backward(d_sum)


class PreNorm1(PreNorm):
    """y = x + Dropout(sublayer(LayerNorm(x)))."""

    def forward(self, x: Array, *context: Array, **options: Any) -> Array:
        branch = self.sublayer.forward(self.norm.forward(x), *context, **options)
        y: Array = x + self.dropout.forward(branch)
        return y

    def backward(self, d_y: Array) -> Any:
        d_normed = self.sublayer.backward(self.dropout.backward(d_y))
        return self.norm.backward(d_normed)


class PreNorm2(PreNorm):
    """y = x + Dropout(sublayer(LayerNorm(x)))."""

    def forward(self, x: Array, *context: Array, **options: Any) -> Array:
        branch = self.sublayer.forward(self.norm.forward(x), *context, **options)
        y: Array = x + self.dropout.forward(branch)
        return y

    def backward(self, d_y: Array) -> Any:
        d_normed = self.sublayer.backward(self.dropout.backward(d_y))
        return self.norm.backward(d_y + d_normed)


class FeedForward1(FeedForward):
    """Linear, ReLU, Dropout, Linear."""

    def forward(self, x: Array) -> Array:
        hidden = self.dropout.forward(self.relu.forward(self.expand.forward(x)))
        return self.contract.forward(hidden)

    def backward(self, d_y: Array) -> Array:
        d_hidden = self.dropout.backward(self.contract.backward(d_y))
        return self.expand.backward(d_hidden)


class FeedForward2(FeedForward):
    """Linear, ReLU, Dropout, Linear."""

    def forward(self, x: Array) -> Array:
        hidden = self.dropout.forward(self.relu.forward(self.expand.forward(x)))
        return self.dropout.forward(self.contract.forward(hidden))

    def backward(self, d_y: Array) -> Array:
        d_hidden = self.dropout.backward(self.contract.backward(self.dropout.backward(d_y)))
        return self.expand.backward(self.relu.backward(d_hidden))


class Decoder1(Decoder):
    """A stack of decoder layers, which all read the same memory."""

    def forward(
        self,
        x: Array,
        memory: Array,
        *,
        hide: Array | None = None,
        hide_memory: Array | None = None,
    ) -> Array:
        for layer in self.layers:
            x = layer.forward(x, memory, hide=hide, hide_memory=hide_memory)
        return self.norm.forward(x)

    def backward(self, d_out: Array) -> tuple[Array, Array]:
        d_x = self.norm.backward(d_out)
        for layer in reversed(self.layers):
            d_x, d_memory = layer.backward(d_x)
        return d_x, d_memory
