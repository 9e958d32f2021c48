"""What a report says of each cause. A key is the `kind`, with a variety after any slash."""

from dataclasses import dataclass

IT = "<subject>"  # in a sentence, this stands for "The gradient of `x`"

# fmt: off
_SENTENCES = {
    "in place": "An operation such as `x += ...`, `x[mask] = ...` or `out=x` probably writes into "
        "an array that others still need. Write `x = x + ...`, or copy it first.",
    "reused layer": "Forward calls {0} more than once, and each call overwrites what the last one "
        "kept for backward. Give each use its own instance; they can share Parameters.",
    "reused layer/lines": IT + " is right once each turn of backward gets the {0} of its own turn "
        "of forward. It gets the last one every time: a layer that is used twice, or a loop, "
        "probably overwrites what it kept.{1}",
    "skipped child": "Forward uses {0}, but backward never goes back through it.",
    "hidden row": "`{0}` hides every position of row {1}, and that is the trouble: a softmax or "
        "a mean over nothing is 0/0. Leave one position open, or give such a row zeros.",
    "overwritten": IT + " replaces what was in `.grad`, probably with `=` where `+=` belongs. That "
        "loses gradients as soon as a parameter is used twice.",
    "not finite": IT + " contains NaN or infinity, though the output does not. Look for a division "
        "by zero, a logarithm of zero or an overflow in backward.",
    "shape": IT + " has shape {0}, not {1}. A gradient has the shape of its own array.",
    "shape/sum": "A gradient must be summed over every axis along which forward broadcast. {0}",
    "missing/input": IT + " is missing: backward must return one for each floating-point input, in "
        "order. An input that needs none can be passed by keyword.",
    "missing": IT + " is all zeros, or absent. Backward probably never adds into it.",
    "redrawn mask": "Backward draws random numbers, so it is probably making a new dropout mask. "
        "It must reuse the mask that forward drew.",
    "upstream ignored": IT + " stays the same when the upstream gradient changes. The chain rule's "
        "multiplication by backward's argument is probably missing.",
    "extra term": "All is right but for a term that does not depend on the upstream gradient. If "
        "it comes from a penalty or a balancing loss, let forward keep that number in "
        "`self.extra_loss`. If not, it is left over from an earlier call.",
    "updated early": IT + " is right only while the update is tiny. Backward probably updates a "
        "weight and then uses it. Work out all gradients first.",
    "changed early": IT + " is right if line {1} gets the `{0}` of line {2}. Something changes it "
        "in between, perhaps in place or under another name:{3}",
    "swapped": "One of {0} gets the other's gradient. Two are probably in each other's place.",
    "swapped/upstream": "All is right if the two upstream gradients change places. If backward "
        "is meant to take them in that order, say so: `backward_gets={0}`.",
    "left over": "All is right once the lists that forward adds to are emptied. They still hold an "
        "earlier call: check a new object, or clear them first.",
    "transposed": IT + " is the transpose of what it should be. Two factors of a product are "
        "probably the wrong way round: for C = A @ B, d_A = d_C @ B.T and d_B = A.T @ d_C.",
    "permuted": IT + " comes from the right values in the wrong places. A reshape, transpose, flip "
        "or index of forward's is probably not undone exactly.",
    "missing transpose": "Backward is right once `{0}` is transposed. It probably multiplies by "
        "`{0}` the same way round as forward does.",
    "missing transpose/map": IT + " is what forward's own map makes of the upstream gradient. "
        "Backward must apply its transpose: the steps in reverse order, and any turn, shift or "
        "running sum the other way.",
    "sign": IT + " has the right size and the wrong sign. Look for a minus that is lost or extra, "
        "or for two things in each other's place.",
    "factor": IT + " is {0} times what it should be{1}. Look for a factor that only one of the two "
        "passes has.",
    "gain": IT + " is right only while `{0}` is all ones. Look at whether, and where, backward "
        "multiplies by it.",
    "lost repeats": IT + " is wrong only in the rows of ids that occur more than once. "
        "`grad[ids] += d` keeps one use of each; `np.add.at(grad, ids, d)` adds them all.",
    "summed axes": IT + " repeats the sum of the right values. It was probably summed over one "
        "axis too many, and broadcasting hid the wrong shape.",
    "summed axes/one": IT + " uses only the {0} entry along axis {1} of the upstream gradient. A "
        "weight needs the sum over all that it affects.",
    "residual": IT + " is short by exactly the gradient of a later sum. The residual path was "
        "probably forgotten: for y = x + f(x), d_x is d_y plus what comes back through f.",
    "extra path": IT + " has the upstream gradient in it once too often. A residual path is "
        "probably added that forward does not have.",
    "not summed": IT + " is short by exactly {0} of the gradients returned by {1}. An array that "
        "forward uses in several places needs the sum of all their gradients.",
    "not summed/lines": IT + " lacks exactly what comes back through {0} in forward:{1}",
    "skipped step": IT + " is what it would be if forward had `{0}` in the place of `{1}`:{2}",
    "factor/path": IT + " has {0:.4g} times what should come back through `{1}` in forward:{2}",
    "row sum": IT + " should sum to zero along {0}, and does not.{1} The rule is d_x = {2}.",
    "mean term": IT + " has an error that is the same all along {0}. What flows back through the "
        "mean is probably missing, or has the wrong size or sign.",
    "variance term": IT + " has an error that is proportional to the normalised input in {0}. What "
        "flows back through the variance is probably missing, or has the wrong size or sign.",
    "mean and variance terms": IT + " has an error that is a constant plus a multiple of the input "
        "in {0}. What flows back through the mean and the variance is probably missing or wrong.",
    "row factor": IT + " is off by a different factor in {0}. The division by the row's own "
        "standard deviation or length is probably missing or wrong.",
    "target term": IT + " is wrong only at the targets, by a fixed amount.",
    "smoothing": IT + " is off by a fixed amount at every class but the target. Label smoothing "
        "probably differs between the two passes.",
    "padding": IT + " should be zero in the rows where the id is {0}, but is not. Forward leaves "
        "out the padding, and backward probably does not.",
    "mask ignored": IT + " is not zero at elements that have no effect on the output. Forward "
        "probably masks, drops or clips them, and backward lets their gradient through.",
    "other mask": IT + " has its zeros in the wrong places, and is right elsewhere. Backward "
        "probably uses another mask or index than forward did.",
    "slope": IT + " has the wrong slope. With x for the input and y for the output, {0}it {1}.",
}
# fmt: on


@dataclass(frozen=True)
class Diagnosis:
    """A likely cause: `kind` is a short fixed name for programs, and `text` is for people."""

    kind: str
    text: str


def cause(key: str, *details: object) -> Diagnosis:
    return Diagnosis(key.partition("/")[0], _SENTENCES[key].format(*details).strip())
