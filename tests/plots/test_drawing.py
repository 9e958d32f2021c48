"""Each function draws the numbers that it was given, where it was told to."""

import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import numformer as nf
from numformer import plots
from numformer.layers import FeedForward, look_ahead_mask, sinusoidal_table
from numformer.support.errors import InputError

WEIGHTS = np.array([[0.5, 0.25, 0.25], [0.0, 0.1, 0.9]])


def network_with_gradients():
    network = FeedForward(2, 3, rng=0)
    network.expand.weight.grad[0, 0], network.expand.bias.grad[0] = 3, 4
    return network


DRAWINGS = {
    "attention": lambda **ax: plots.attention(WEIGHTS, **ax),
    "gradient_norms": lambda **ax: plots.gradient_norms(network_with_gradients(), **ax),
    "learning_rate_curve": lambda **ax: plots.learning_rate_curve([0.1, 0.2], **ax),
    "loss_curve": lambda **ax: plots.loss_curve([3, 2, 1], {3: 1.5}, **ax),
    "mask": lambda **ax: plots.mask(look_ahead_mask(3), **ax),
    "position_table": lambda **ax: plots.position_table(sinusoidal_table(50, 512), **ax),
}


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("name", DRAWINGS)
def test_draws_on_the_given_axes_or_on_new_ones(name):
    mine, other = Figure().subplots(1, 2)
    assert DRAWINGS[name](ax=mine) is mine
    assert mine.has_data()
    assert not other.has_data()
    new = DRAWINGS[name]()
    assert new.figure is not mine.figure
    file = io.BytesIO()
    plots.save(new, file)
    assert file.getvalue().startswith(b"\x89PNG")


def test_attention_has_queries_as_rows_and_a_fixed_scale():
    ax = plots.attention(WEIGHTS.tolist(), np.array([" Ein", " "]), ["a", " dog", "</s>"])
    np.testing.assert_array_equal(ax.images[0].get_array(), WEIGHTS)
    assert ax.images[0].get_clim() == (0, 1)
    assert texts(ax.get_yticklabels()) == ["Ein", "\u2423"]
    assert texts(ax.get_xticklabels()) == ["a", "dog", "</s>"]


def test_positions_without_tokens_are_whole_numbers():
    ax = plots.attention(WEIGHTS)
    assert all(tick == int(tick) for tick in [*ax.get_xticks(), *ax.get_yticks()])


def test_mask_crosses_out_the_hidden_places():
    crosses = plots.mask(look_ahead_mask(3)).collections[0].get_offsets()
    assert sorted(map(tuple, crosses.tolist())) == [(1, 0), (2, 0), (2, 1)]  # (key, query)


def test_position_table_has_zero_in_the_middle_of_its_colours():
    image = plots.position_table(np.array([[0.5, -2.0]])).images[0]
    assert image.get_clim() == (-2, 2)


def test_grid_has_a_row_for_each_layer_and_a_column_for_each_head():
    layers = np.random.default_rng(0).random((2, 3, 4, 5))
    axes = Figure().subplots(2, 3)
    assert plots.attention_grid(list(layers), ax=axes) is axes[0, 0].figure
    for (layer, head), ax in np.ndenumerate(axes):
        np.testing.assert_array_equal(ax.images[0].get_array(), layers[layer, head])
        assert ax.get_title() == f"layer {layer + 1}, head {head + 1}"


@pytest.mark.parametrize(("heads", "length"), [(1, 1), (2, 12)])
@pytest.mark.parametrize("grid", [False, True])
def test_long_labels_and_titles_stay_inside_the_picture(heads, length, grid):
    weights, tokens = np.zeros((heads, length, length)), ["Donaudampfschifffahrt"] * length
    if grid:
        figure = plots.attention_grid([weights], tokens, tokens, title="A long title. " * 5)
    else:
        figure = plots.attention(weights[0], tokens, tokens).figure
    plots.save(figure, io.BytesIO())
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert drawn.x0 >= 0 and drawn.y0 >= 0 and drawn.x1 <= width and drawn.y1 <= height


def test_loss_curve_has_a_running_mean_that_recovers_from_a_nan():
    losses = np.arange(200.0)
    losses[100] = np.nan
    _, mean, validation = plots.loss_curve(losses, {50: 7.0, 200: 6.0}).lines
    np.testing.assert_allclose(mean.get_ydata()[[0, 1, 199]], [0, 0.5, 198.5])
    assert validation.get_xydata().tolist() == [[50, 7], [200, 6]]


def test_a_run_with_no_steps_can_be_drawn():
    assert len(plots.loss_curve([]).lines[0].get_xdata()) == 0


def test_schedules_on_one_axes_differ_in_more_than_colour():
    ax = plots.learning_rate_curve([1, 2], label="one")
    plots.learning_rate_curve([2, 1], label="two", ax=ax)
    assert len({line.get_linestyle() for line in ax.lines}) == 2
    assert texts(ax.get_legend().get_texts()) == ["one", "two"]


@pytest.mark.parametrize(("gradient", "label"), [(0, "0"), (np.nan, "nan"), (np.inf, "inf")])
def test_gradient_norms_name_what_a_log_axis_cannot_show(gradient, label):
    network = network_with_gradients()
    network.contract.bias.grad[0] = gradient
    ax = plots.gradient_norms(network)
    assert texts(ax.get_yticklabels()) == ["expand", "contract"]
    assert texts(ax.texts) == ["5", label]
    assert ax.patches[0].get_x() + ax.patches[0].get_width() == pytest.approx(5)
    assert ax.get_xlim() == pytest.approx((0.1, 10))


@pytest.mark.parametrize(
    ("draw", "complaint"),
    [
        (lambda: plots.attention(np.zeros((1, 2, 3, 3))), r"\(1, 2, 3, 3\)"),
        (lambda: plots.attention(WEIGHTS, ["one"]), "1 tokens cannot label an axis of size 2"),
        (lambda: plots.attention_grid([np.zeros((1, 2, 3, 3))]), "pick one sentence"),
        (lambda: plots.gradient_norms(nf.Linear(2, 3)), "call backward first"),
    ],
)
def test_bad_input_is_named(draw, complaint):
    with pytest.raises(ValueError, match=complaint):
        draw()


def test_save_goes_by_the_suffix_and_makes_the_folder(tmp_path):
    plots.save(plots.attention(WEIGHTS), tmp_path / "new" / "map.SVG")
    assert b"<svg" in (tmp_path / "new" / "map.SVG").read_bytes()
    with pytest.raises(InputError, match="docx"):
        plots.save(plots.attention(WEIGHTS), tmp_path / "map.docx")
    assert not (tmp_path / "map.docx").exists()


def test_matplotlib_waits_until_one_draws_and_pyplot_is_never_needed():
    script = (
        "import io, sys\n"
        "from numformer import plots\n"
        "assert 'matplotlib' not in sys.modules\n"
        "plots.save(plots.loss_curve([2, 1]), io.BytesIO())\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
