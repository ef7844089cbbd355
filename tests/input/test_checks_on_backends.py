"""The entry check on every back end."""

import numpy as np
import pytest

from xmsa._arrays.core import from_host
from xmsa._input.checks import as_like, as_matrix, require_finite

ROWS = [[1, 2], [3, 5], [4, 1]]


def test_arrays_keep_their_place_and_are_not_copied(backend):
    x = backend.array(ROWS)
    assert as_matrix(x, "x") is x
    assert backend.host(as_matrix(backend.array(ROWS, "int32"), "x")).dtype == np.float64
    assert backend.host(as_like([0.1], "y", x)).tolist() == [0.1]
    assert backend.host(from_host(np.arange(3.0)[::-1], x)).tolist() == [2, 1, 0]


def test_overflow_of_the_witness_is_no_error(backend):
    largest = np.finfo(backend.precision).max
    assert require_finite(backend.array([[largest], [largest]]), "x") is None
    with pytest.raises(ValueError, match=r"infinity in row 11\."):
        require_finite(backend.array([0, -np.inf]), "y", first_row=10)
