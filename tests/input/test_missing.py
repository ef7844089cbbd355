"""Finding incomplete rows, and lining values up with the input again."""

import numpy as np

from xmsa._input.missing import incomplete_rows, with_gaps, without_rows


def test_rows_go_and_come_back_as_gaps(backend):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    x[[4, 20, 20], [0, 1, 2]] = y[[0, 20, 29]] = np.nan
    x[7, :2] = np.inf, -np.inf
    dropped = incomplete_rows(backend.array(x), None, backend.array(y))
    assert dropped.tolist() == [0, 4, 20, 29]
    expected = np.where(np.isin(np.arange(30), dropped)[:, None], np.nan, x)
    backend.assert_close(with_gaps(without_rows(backend.array(x), dropped), dropped), expected)


def test_a_complete_table_is_not_copied(backend):
    x = backend.array(np.eye(3))
    assert without_rows(x, incomplete_rows(x)) is x
