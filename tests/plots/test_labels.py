"""A user's text is drawn as it is: never as maths, and in a font that has it."""

import io
import warnings

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.text import Text

from numformer import plots
from numformer.plots import _labels

CHINESE = ["猫", "狗"]


@pytest.fixture
def system_fonts(monkeypatch):
    """The list of installed fonts, at first empty whatever this machine has."""
    paths = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])
    _labels._fonts_for.cache_clear()
    yield paths
    _labels._fonts_for.cache_clear()


def make_font(path, characters):
    """A font, named after its file, that draws each of `characters` as a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((400, 800))
    pen.lineTo((800, 0))
    pen.closePath()
    glyphs = {".notdef": TTGlyphPen(None).glyph(), "triangle": pen.glyph()}
    builder = FontBuilder(1000, isTTF=True)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(character): "triangle" for character in characters})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": path.stem, "styleName": "Regular", "psName": path.stem})
    builder.setupOS2()
    builder.setupPost()
    builder.save(str(path))
    return str(path)


def test_chinese_is_drawn_with_an_installed_font(system_fonts, tmp_path):
    (tmp_path / "broken-cjk.ttf").write_bytes(b"not a font")
    system_fonts += [str(tmp_path / "broken-cjk.ttf"), make_font(tmp_path / "Mine.ttf", CHINESE)]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # matplotlib warns of each missing glyph
        ax = plots.attention(np.eye(2), CHINESE, ["cat", "dog"])
        ax.figure.savefig(io.BytesIO())
    assert ax.get_yticklabels()[0].get_fontfamily() == ["DejaVu Sans", "Mine"]


def test_without_a_font_one_warning_says_what_to_install(system_fonts, tmp_path):
    system_fonts.append(make_font(tmp_path / "LastResort.ttf", CHINESE))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        figure = plots.attention_grid([np.zeros((2, 2, 2))] * 2, CHINESE, CHINESE, title="猫")
        plots.save(figure, tmp_path / "map.png")
    assert ["Noto Sans CJK" in str(warning.message) for warning in caught] == [True]
    assert (tmp_path / "map.png").stat().st_size > 0


@pytest.mark.parametrize("text", [r"$\nonsense{$", "$5 or $6", "back\\slash", "a_b^c"])
def test_dollars_and_backslashes_are_plain_text(text):
    for drawing in [
        plots.attention_grid([np.ones((1, 1, 1))], [text], [text], title=text),
        plots.mask(np.ones((1, 1), bool), [text], [text]),
        plots.learning_rate_curve([1, 2], label=text),
    ]:
        drawing.figure.draw_without_rendering()  # raises if the first text is parsed as maths
        shown = [label for label in drawing.figure.findobj(Text) if label.get_text() == text]
        assert shown
        assert not any(label.get_parse_math() for label in shown)
