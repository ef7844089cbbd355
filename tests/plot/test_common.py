"""What holds for every plot: any back end, literal text, fonts, languages, and no global state."""

import io
import re
import subprocess
import sys
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

import xmsa
from xmsa import plot
from xmsa._extras import require_extra
from xmsa.plot import _fonts

# Y is noise, so its best penalty is the largest.
pytestmark = pytest.mark.filterwarnings("ignore:The best (penalty|fit):xmsa.StatisticalWarning")

RNG = np.random.default_rng(4)
X = RNG.normal(size=(5, 1)) + 0.4 * RNG.normal(size=(5, 3))
Y = RNG.normal(size=5)
HOSTILE = ["$a_$", "_hidden", r"$\frac$ 5% \$", "{0}", "<b>&"]
PLOTS = {
    "dendrogram": lambda x, y, **o: plot.dendrogram(xmsa.cluster_variables(x), 2, **o),
    "k_choice": lambda x, y, **o: plot.k_choice(xmsa.choose_k(x, xmsa.linkage(x)), **o),
    "heatmap": lambda x, y, **o: plot.heatmap(x, **o),
    "scree": lambda x, y, **o: plot.scree(xmsa.pca(x), **o),
    "biplot": lambda x, y, **o: plot.biplot(xmsa.pca(x), x, groups=xmsa.linkage(x).cut(2), **o),
    "loadings": lambda x, y, **o: plot.loadings(xmsa.pca(x), **o),
    "ranking": lambda x, y, **o: plot.ranking(xmsa.composite(x, 1), **o),
    "diagnostics": lambda x, y, **o: plot.diagnostics(xmsa.ols(x, y), x, y, "leverage", **o),
    "ridge_path": lambda x, y, **o: plot.ridge_path(xmsa.ridge(x, y, "gcv"), **o),
    "pcr_path": lambda x, y, **o: plot.pcr_path(xmsa.pcr(x, y), **o),
    "pls_path": lambda x, y, **o: plot.pls_path(xmsa.pls(x, y), **o),
    "vip": lambda x, y, **o: plot.vip(xmsa.pls(x, y, 2), **o),
    "stepwise_path": lambda x, y, **o: plot.stepwise_path(xmsa.stepwise(x, y), **o),
}


def new_axes():
    return Figure(dpi=40).subplots()


def words_in(ax):
    return {text.get_text() for text in ax.figure.findobj(Text) if text.get_visible()}


def numbers_in(ax):
    parts = [line.get_xydata() for line in ax.lines] + [image.get_array() for image in ax.images]
    parts += [part.get_offsets() for part in ax.collections] + [ax.get_xlim(), ax.get_ylim()]
    return np.concatenate([np.ravel(part) for part in parts])


@pytest.fixture
def system_fonts(monkeypatch):
    """A machine on which Matplotlib knows only its own fonts. Paths added to the list get installed."""
    own = [
        font for font in font_manager.fontManager.ttflist if font.fname.startswith(matplotlib.get_data_path())
    ]
    installed = []
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: installed)
    _fonts._add_new_fonts.cache_clear()
    yield installed
    _fonts._add_new_fonts.cache_clear()


@pytest.fixture(scope="module")
def chinese_font(tmp_path_factory):
    """A font with a triangle for each character of these tests."""
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    pen.lineTo((500, 800))
    pen.lineTo((1000, 0))
    pen.closePath()
    names, characters = [".notdef", "triangle"], Path(xmsa.__file__).with_name("zh.toml").read_text("utf-8")
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord(c): "triangle" for c in characters + "北京上海" if not c.isascii()})
    builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path := str(tmp_path_factory.mktemp("fonts") / "triangles.ttf"))
    return path


def test_every_plot_is_tested_here():
    assert sorted(PLOTS) == plot.__all__


def test_every_back_end_draws_the_same(backend64):
    x, y = backend64.array(X), backend64.array(Y)
    for draw in PLOTS.values():
        ax = new_axes()
        assert draw(x, y, ax=ax) is ax
        np.testing.assert_allclose(
            numbers_in(ax), numbers_in(draw(X, Y, ax=new_axes())), rtol=1e-8, atol=1e-9
        )


def test_float32_tensors_that_track_gradients():
    torch = pytest.importorskip("torch")
    x, y = (torch.tensor(a, dtype=torch.float32, requires_grad=True) for a in (X, Y))
    for draw in PLOTS.values():
        ours, expected = draw(x, y, ax=new_axes()), draw(X, Y, ax=new_axes())
        np.testing.assert_allclose(numbers_in(ours), numbers_in(expected), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", PLOTS)
def test_text_is_literal_in_a_font_that_has_it(name, system_fonts, chinese_font):
    system_fonts.append(chinese_font)
    settings = repr(matplotlib.rcParams)
    x = pd.DataFrame(X, ["北京" + label for label in HOSTILE], HOSTILE[:3])
    ax = PLOTS[name](x, Y, ax=new_axes(), lang="zh")
    ax.figure.savefig(io.BytesIO(), format="png")  # A missing glyph would warn, and bad mathematics raise.
    words = words_in(ax)
    if name in ("ranking", "diagnostics"):
        assert len(words & set(x.index)) >= 3
    elif name == "stepwise_path":
        steps = {word for word in words if word[:2] in ("+ ", "- ")}
        assert steps
        assert {step[2:] for step in steps} <= set(x.columns)
        words -= steps
    elif name not in ("scree", "k_choice"):
        assert words >= set(x.columns)
    own = " ".join(word for word in words - {*x.index, *x.columns} if "$" not in word)
    assert set(re.findall("[A-Za-z]{2,}", own)) <= {"alpha", "Cook", "VIP", "AIC"}
    assert repr(matplotlib.rcParams) == settings


@pytest.mark.parametrize("format", ["png", "svg", "pdf"])
def test_one_warning_without_a_font(system_fonts, format):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ax = plot.dendrogram(xmsa.linkage(X[:3]), labels=np.array(["北京", "上海", "$a_$"]), ax=new_axes())
        ax.figure.savefig(io.BytesIO(), format=format)
    assert ["fonts-noto-cjk" in str(warning.message) for warning in caught] == [True]
    assert words_in(ax) >= {"北京", "上海", "$a_$"}


def test_long_labels_keep_their_ends_and_one_line():
    labels = [f"start\n{'x' * 300} end {i}" for i in range(5)]
    shown = [
        label.get_text() for label in plot.ranking(xmsa.composite(X, 1), labels=labels).get_yticklabels()
    ]
    assert all(re.fullmatch(r"start x{1,30}…x{1,30} end \d", label) for label in shown)


def test_imports_are_lazy_and_pyplot_is_not_needed():
    script = """
import sys, xmsa
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
try:
    xmsa.plot
except ModuleNotFoundError as error:
    print(error)
del sys.modules["matplotlib"]
from matplotlib.figure import Figure
x = [[1, 2], [2, 1], [4, 5]]
xmsa.plot.heatmap(x, ax=Figure().subplots()).figure.draw_without_rendering()
xmsa.plot.loadings(xmsa.pca(x), ax=Figure().subplots()).figure.draw_without_rendering()
assert "matplotlib.pyplot" not in sys.modules
"""
    root = Path(xmsa.__file__).parent.parent
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert 'pip install ".[plot]"' in done.stdout


def test_another_missing_module_is_not_blamed_on_the_extra():
    with (
        pytest.raises(ModuleNotFoundError, match="No module named 'absent'"),
        require_extra("matplotlib", "plot"),
    ):
        import absent  # noqa: F401
