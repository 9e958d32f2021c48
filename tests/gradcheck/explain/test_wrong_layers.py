"""The checker does not miss, says where, and names a cause only when the numbers show it."""

import numpy as np
import pytest

from numformer import Layer, layers, swap_layers
from numformer.cli.library_checks import Bench, Sizes, whole_model
from numformer.exercises.catalogue import CATALOGUE
from numformer.gradcheck import check_gradients
from tests.gradcheck import student_layers as s
from tests.gradcheck.measure.test_right_layers import DRAWS, FUTURE, noise


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x(rng):
    return rng.standard_normal((3, 4, 6))


def kinds(report):
    assert not report.passed
    return [diagnosis.kind for diagnosis in report.diagnoses]


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_an_error_of_one_in_a_thousand_is_found_at_any_scale(rng, x, scale):
    report = check_gradients(s.Dense(6, 5, rng, spoil=lambda d: d * 1.001), x * scale)
    assert kinds(report) == ["factor"]
    assert "1.001 times" in str(report)
    assert [row.name for row in report.rows if not row.passed] == ["w"]


def test_one_percent_is_found_through_float32(rng, x):
    layer = s.Dense(6, 5, rng, spoil=lambda d: d * 1.01, inside=np.float32)
    assert not check_gradients(layer, x).passed


def test_one_slightly_wrong_element_of_a_large_weight_is_named(rng):
    def spoil(d):
        d[31, 17] += 0.001
        return d

    report = check_gradients(s.Dense(80, 60, rng, spoil), rng.standard_normal((3, 80)))
    assert kinds(report) == ["extra term"]
    assert [row.worst for row in report.rows if not row.passed] == [(31, 17)]


@pytest.mark.parametrize("row", [700, 1234], ids=["a row in use", "a row not in use"])
def test_one_wrong_row_of_a_large_table_is_named(rng, row):
    def spoil(grad):
        grad[row] += 0.001

    report = check_gradients(s.Table(2000, 16, rng, spoil), np.arange(0, 2000, 10).reshape(8, 25))
    assert kinds(report) == ["extra term"]
    assert report.rows[0].worst[0] == row


@pytest.mark.parametrize("name", DRAWS)
def test_a_redrawn_mask_is_found_whatever_draws_it(name, x):
    assert kinds(check_gradients(noise(name, mistake=True), x)) == ["redrawn mask"]


def test_eval_mode_does_not_hide_a_dropout_mistake(x):
    report = check_gradients(noise("own Generator", mistake=True).eval(), x)
    assert kinds(report) == ["redrawn mask"]
    assert "training mode" in report.notes[0]


def test_inputs_on_a_kink_do_not_hide_a_mistake(x):
    report = check_gradients(s.relu(slope=3.0), 0 * x)
    assert kinds(report) == ["factor"]
    assert "mean" not in str(report)  # 3 is also the batch size, but nothing is averaged here


def test_a_cache_that_goes_stale_is_found(x):
    def forward(me, x):
        me.slope = np.cos(x) if me.slope is None else me.slope
        return np.sin(x)

    report = check_gradients(s.Wired(forward, lambda me, d: d * me.slope, slope=None), x)
    assert not report.passed
    assert "second" in report.notes[0]


@pytest.mark.parametrize(
    ("mistake", "kind", "said"),
    [
        ("row sum", "not summed", "through `exps.sum(-1, keepdims=True)`"),
        ("factor", "factor", "sqrt(the width / `heads`)"),
        ("permuted", "permuted", "reshape"),
    ],
)
@pytest.mark.slow
def test_attention_written_in_one_piece_is_diagnosed(rng, mistake, kind, said):
    inputs = rng.standard_normal((3, 2, 3, 6))
    report = check_gradients(s.Attention(6, 2, rng, mistake), *inputs, FUTURE)
    assert set(kinds(report)) == {kind}
    assert said in report.diagnoses[0].text


@pytest.mark.slow
def test_paths_that_are_not_summed_are_named_without_children(rng, x):
    report = check_gradients(s.SelfAttention(6, 2, rng, "not summed"), x)
    assert kinds(report) == ["not summed"]
    assert all(f"{name} @ self.w['{name}'].value" in report.diagnoses[0].text for name in "kv")


def test_a_norm_is_recognised_along_any_axis(x):
    assert kinds(check_gradients(s.BatchNorm(6, mistake=True), x[0])) == ["variance term"]


def test_forwards_own_map_is_not_its_transpose(x):
    layer = s.Wired(lambda me, x: x.cumsum(1), lambda me, d: d.cumsum(1))
    assert kinds(check_gradients(layer, x)) == ["missing transpose"]


@pytest.mark.parametrize(
    "layer",
    [
        s.Elementwise(np.arctan, np.arcsinh),
        s.Wired(lambda me, x: x.cumsum(1), lambda me, d: d.cumsum(2)),
    ],
)
def test_where_nothing_fits_there_is_no_guess(layer, x):
    assert kinds(check_gradients(layer, x)) == []


@pytest.mark.parametrize(
    ("backward", "verdict", "kind"),
    [
        (lambda me, d: d, "missing", "missing"),
        (lambda me, d: (d, None), "missing", "missing"),
        (lambda me, d: (d, d), "wrong shape", "shape"),
        (lambda me, d: (d, np.full(6, np.nan)), "not finite", "not finite"),
    ],
)
def test_gradients_that_cannot_be_compared_fail(x, backward, verdict, kind):
    report = check_gradients(s.Wired(lambda me, a, b: a + b, backward), x, x[0, 0])
    assert [row.verdict for row in report.rows] == ["ok", verdict]
    assert kinds(report) == [kind]


@pytest.mark.parametrize(
    ("forward", "backward", "problem"),
    [
        (lambda me, x: np.log(x), lambda me, d: d, "forward returned NaN"),
        (lambda me, x: None, lambda me, d: d, "must return floating-point"),
        (lambda me, x: x, lambda me, d: (d, d), "returned 2 values for 1"),
        (lambda me, x: x + next(me.ticks), lambda me, d: d, "cannot be wound back"),
    ],
)
def test_a_layer_that_cannot_be_checked_does_not_pass(x, forward, backward, problem):
    report = check_gradients(s.Wired(forward, backward, ticks=(n for n in range(99))), x)
    assert not report.passed
    assert problem in report.problems[0]


def test_updating_the_weights_in_backward_fails(rng, x):
    class Eager(s.Dense):
        def backward(self, d_y):
            d_x = super().backward(d_y)
            self.w.value -= 0.1 * self.w.grad
            return d_x

    report = check_gradients(Eager(6, 5, rng), x)
    assert report.problems == ("backward changed the parameter `w` in place.",)


def test_the_innermost_wrong_child_is_named(rng, x):
    wrong = s.Dense(6, 6, rng, spoil=np.transpose)
    report = check_gradients(s.Chain(s.tanh(), s.Chain(s.relu(), wrong), layers.LayerNorm(6)), x)
    assert report.culprits == ("steps.1.steps.1",)
    assert kinds(report) == ["transposed"]


@pytest.mark.slow
def test_one_wrong_class_throughout_a_model_is_one_diagnosis():
    case = whole_model(Bench(Sizes(depth=1, head_width=2, d_ff=3)))
    paths = swap_layers(case.layer, layers.Softmax, CATALOGUE["softmax-1"].layer_class)
    report = case.check()
    assert sorted(report.culprits) == sorted(paths)
    assert kinds(report) == ["row sum"]


def test_wrong_wiring_is_told_apart_from_wrong_children():
    report = CATALOGUE["multi-head-1"].check()
    assert report.culprits == ()
    assert "wiring" in report.location
    assert "`attention.backward`" in report.location


@pytest.mark.parametrize("child", [s.tanh, layers.ReLU])
def test_one_instance_used_twice_is_named(rng, x, child):
    shared = child()
    report = check_gradients(s.Chain(shared, s.Dense(6, 6, rng), shared), x)
    assert kinds(report) == ["reused layer"]


def test_a_parent_that_does_a_childs_part_itself_is_not_told_that_it_skips_it(x):
    class Inlined(Layer):
        def __init__(self):
            self.child = s.tanh()

        def forward(self, x):
            self.y = self.child.forward(x)
            return -self.y

        def backward(self, d):
            return d * (1 - self.y**2)

    assert kinds(check_gradients(Inlined(), x)) == ["sign"]


def test_an_exception_is_shown_with_the_line_that_raised_it(rng, x):
    class Typo(s.Dense):
        def backward(self, d_y):
            return np.matmul(d_y, self.w.value)

    report = check_gradients(s.Chain(Typo(6, 5, rng), s.tanh()), x)
    assert report.culprits == ("steps.0",)
    assert report.problems[0].startswith("backward raised ValueError")
    assert report.problems[0].endswith("return np.matmul(d_y, self.w.value)")


def test_an_exception_inside_the_library_is_shown_at_the_users_call(x):
    report = check_gradients(s.Chain(layers.Linear(5, 2)), x)
    assert "should have size 5" in report.problems[0]
    assert report.problems[0].endswith("x = step.forward(x)")
