"""A column has one number format, except where a tiny entry matters."""

from xmsa._results.summary import Table


def test_a_column_takes_the_format_of_its_largest_entry():
    columns = {"Variable": "ab", "F1": [0.6259, -0.0004], "tiny": [2e-5, 0.0], "p": [0.5, 3e-9]}
    assert Table("", columns).cells()[1:] == [
        ["a", "0.6259", "2.000e-05", "0.5000"],
        ["b", "-0.0004", "0.000e+00", "3.000e-09"],
    ]


def test_coefficients_keep_their_digits():
    cells = Table("", {"Term": "ab", "y": [36.0, 2e-6], "t": [5.0, 1e-4]}).cells()
    assert cells[2] == ["b", "2.000e-06", "0.0001"]
