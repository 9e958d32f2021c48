"""What a diagnosis has to go on, and the test that every proposed explanation must pass."""

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.locate import Wiring
from numformer.gradcheck.measure.comparison import Comparison
from numformer.support.arguments import is_ids, leaves, rebuild


class Evidence:
    """One wrong gradient. Its `peers` are the other wrong ones of the same sort."""

    def __init__(self, wrong: Comparison, peers: list[Comparison], wiring: Wiring | None) -> None:
        self.comparison, self.peers, self.wiring = wrong, peers, wiring
        self.replay, self.tensor = wrong.replay, wrong.tensor
        self.hand, self.numeric = wrong.hand, wrong.numeric
        self.known = wrong.measured & ~wrong.on_kink
        self.complete = bool(self.known.all())
        self.is_input = not (self.tensor.is_weight or self.tensor.is_wire)
        self.like_output = self.is_input and self.hand.shape == self.replay.outputs[0].shape
        self.ids = [value for value in self.replay.values if is_ids(value)]
        self.hand_is_zero = np.abs(self.hand) <= 1e-12 * wrong.largest_hand
        self.numeric_is_zero = np.abs(self.numeric) <= wrong.doubt + 1e-12 * wrong.largest

    def explained_by(self, predicted: Array, where: Array | bool = True) -> bool:
        """Would this mistake give the hand-written numbers? It must account for 99.9% of the error.

        `predicted` is NaN wherever it depends on a numeric value that was not measured.
        """
        known = self.known & ~np.isnan(predicted)
        used, norm = known & where, np.linalg.norm
        size = min(norm((self.hand - self.numeric)[known]), norm(self.hand[used]))
        stretch = norm(self.hand[used]) / (norm(self.numeric[used]) or np.inf)
        doubt = norm(self.comparison.doubt[used] + self.comparison.rounding) * stretch
        return bool(
            size > 0
            and norm((self.hand - predicted)[used]) <= 1e-3 * size + min(doubt, 0.03 * size)
        )

    def follows(self, shapes: list[Array], axes: tuple[int, ...]) -> bool:
        """In every row along `axes`, is the error a mixture of these `shapes`, at right angles?"""
        length = int(np.prod([self.hand.shape[axis] for axis in axes]))
        predicted = self.numeric.copy()
        for shape in shapes:
            along = ((self.hand - self.numeric) * shape).sum(axes, keepdims=True)
            predicted += shape * along / np.maximum((shape**2).sum(axes, keepdims=True), 1e-300)
        spare = (length - len(shapes)) * (self.hand.size // length)  # with none, anything would fit
        return spare > 1 and self.explained_by(predicted)

    def gradient_for(self, upstream: Array) -> Array:
        """What backward makes of another gradient for the first output, and 0 for any others."""
        others = [d if d is None else 0 * d for d in leaves(self.replay.arguments)[1:]]
        arguments = rebuild(self.replay.arguments, iter([upstream, *others]))
        return np.asarray(self.replay.run(arguments=arguments).gradients[self.tensor])

    def change_for(self, direction: Array | float) -> Array:
        """How the first output moves as the tensor moves along `direction`."""
        ahead, behind = (
            self.replay.output_at(self.tensor, ..., h * direction) for h in (1e-6, -1e-6)
        )
        output = self.replay.outputs[0]
        return np.asarray((ahead - behind)[: output.size] / 2e-6).reshape(output.shape)
