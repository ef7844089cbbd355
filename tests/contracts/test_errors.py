"""Errors say in their fields what they are about."""

import pickle

import numpy as np
import pytest

import xmsa

CALLS = [xmsa.zscore, xmsa.moments, xmsa.pdist, xmsa.linkage, xmsa.pca, xmsa.factor, xmsa.composite]


def table():
    x = np.random.default_rng(0).normal(size=(20, 3))
    x[7, 1] = np.nan
    return x


def fields(call, *arguments):
    with pytest.raises(ValueError, match="row 7") as caught:
        call(*arguments)
    return caught.value.argument, caught.value.row, caught.value.column


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_a_gap_is_located(call):
    frame = pytest.importorskip("pandas").DataFrame(table(), columns=["a", "{b}", "c"])
    assert fields(call, table()) == ("x", 7, 1)
    assert fields(call, frame) == ("x", 7, "{b}")


def test_a_gap_is_located_in_a_response_and_in_a_later_batch():
    x = table()
    assert fields(xmsa.ols, x[:, :1], x[:, 1]) == ("y", 7, None)
    assert fields(xmsa.moments, [x[:5], x[5:]]) == ("x", 7, 1)


def test_an_option_is_named_and_its_braces_stay_text():
    with pytest.raises(xmsa.InputError, match=r"Unknown method '\{0\} \{x'") as caught:
        xmsa.linkage([[0], [1]], "{0} {x")
    assert caught.value.argument == "method"


@pytest.mark.parametrize(
    "error",
    [
        xmsa.InputError("x", "{argument} is odd in row {row}.", row=3, column="a"),
        xmsa.InputTypeError("x", "{argument} is odd in row {row}.", row=3, column="a"),
        xmsa.StatisticalWarning("{argument} is odd in row {row}.", argument="x", row=3, column="a"),
    ],
)
def test_fields_reach_another_process(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (type(error), "x is odd in row 3.")
    assert (copy.argument, copy.row, copy.column) == ("x", 3, "a")
