"""What all results share: moving, printing, summaries, and applying a fit to rows."""

import dataclasses
import pickle

import numpy as np
import pytest
import torch

import xmsa
from tests.optional import optional
from xmsa._results.new_rows import map_rows
from xmsa._results.summary import Summary, Table, format_value

pd = optional("pandas")

ROWS = [[1.0, 2], [3, 5], [4, 1]]


def test_a_result_moves_to_any_back_end_and_back(backend):
    fit = xmsa.scaler(np.array(ROWS, backend.precision))
    x = backend.array(ROWS)
    backend.assert_close(fit.to(x).transform(x), fit.transform(np.array(ROWS)))
    np.testing.assert_array_equal(fit.to(x).to("numpy").center, fit.center)


def test_targets_of_to():
    result = xmsa.moments(ROWS)
    assert isinstance(result.to("torch").cov, torch.Tensor)
    assert result.to(torch, device="meta").center.device.type == "meta"
    assert result.to("torch").to("meta").center.device.type == "meta"
    with pytest.raises(ValueError, match="NumPy has no device 'cuda'"):
        result.to("cuda")


def test_results_are_frozen_short_in_print_and_can_be_pickled():
    result = xmsa.moments(pd.DataFrame(np.eye(6), columns=[*"abcdef"]))
    assert repr(result) == "Moments(n=6, center=<array (6,)>, columns=('a', ..., 'f'), precision='float64')"
    assert pickle.loads(pickle.dumps(result)).summary() == result.summary()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.n = 7


@pytest.mark.parametrize(
    ("value", "text"),
    [(None, ""), (-0.0, "0.0000"), (1e-9, "1.000e-09"), (np.nan, "nan"), (3, "3"), ("a\n\x1b[2J", "a  [2J")],
)
def test_cells(value, text):
    assert format_value(value) == text


def test_tables_align_wide_characters():
    table = Table("Title", {"Name": ["北京", "Bern"], "Score": np.array([1.0, -10])})
    assert table.text().splitlines() == ["Title", "Name     Score", "北京    1.0000", "Bern  -10.0000"]


def test_long_and_wide_tables_lose_their_middle():
    cells = Table("", {str(j): torch.arange(500) for j in range(40)}).cells()
    assert (len(cells), len(cells[0])) == (61, 14)
    assert (cells[0][-1], cells[-1][-1], cells[55][0], cells[1][8]) == ("39", "499", "...", "...")


def test_names_stay_text_in_html():
    summary = Summary("<h>", ["<p>", Table("<c>", {"<k>": ["<script>"]})])
    page = pickle.loads(pickle.dumps(summary))._repr_html_()
    assert all(f"&lt;{tag}&gt;" in page for tag in ("h", "p", "c", "k", "script"))
    assert repr(summary) == str(summary)


@pytest.mark.parametrize("n", [3, 9000])
def test_map_rows_gives_the_same_in_tiles(backend, n):
    x = np.random.default_rng(0).integers(0, 9, (n, 400))
    given = backend.array(x)
    layout = {"like": given, "width": 400, "columns": None}
    backend.assert_close(
        map_rows(lambda rows: backend.xp.sum(rows, axis=1), given, "x", **layout), x.sum(axis=1)
    )
    doubled = map_rows(lambda rows: 2 * rows[:, :3], backend.array(x, "uint8"), "x", **layout)
    np.testing.assert_array_equal(backend.host(doubled), 2.0 * x[:, :3], strict=True)


def test_map_rows_keeps_the_gradient_of_the_fit_for_many_rows():
    x, weight = torch.ones(9000, 400), torch.ones(400, requires_grad=True)
    map_rows(lambda rows: rows @ weight, x, "x", like=weight, width=400, columns=None).sum().backward()
    assert weight.grad.tolist() == [9000] * 400
