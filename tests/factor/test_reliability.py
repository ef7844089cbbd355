"""Reliability from its definitions, with reversed items and bad input."""

import numpy as np
import pytest

import xmsa
from tests.optional import optional

pd = optional("pandas")


def items(seed=0, p=5):
    generator = np.random.default_rng(seed)
    return generator.normal(size=(200, 1)) * generator.uniform(0.8, 2, p) + generator.normal(size=(200, p))


def alpha(x):
    p = x.shape[1]
    return p / (p - 1) * (1 - x.var(axis=0).sum() / x.sum(axis=1).var())


@pytest.mark.parametrize("units", [1, [1e9, 1, 1, 1, 1], 1e200], ids=["plain", "mixed", "huge"])
def test_the_definitions(backend64, units):
    x = items() * units
    scale = xmsa.reliability(backend64.array(x * [1, -1, 1, 1, -1]), [1, -1])
    x = x / np.max(units)
    rests = [np.delete(x, j, axis=1) for j in range(5)]
    assert (scale.alpha, scale.standardized_alpha) == pytest.approx((alpha(x), alpha(x / x.std(axis=0))))
    backend64.assert_close(scale.item_total, np.corrcoef(x.sum(axis=1), x.T)[0, 1:])
    corrected = [np.corrcoef(item, rest.sum(axis=1))[0, 1] for item, rest in zip(x.T, rests, strict=True)]
    backend64.assert_close(scale.corrected_item_total, corrected)
    backend64.assert_close(scale.alpha_if_deleted, list(map(alpha, rests)), atol=1e-14)
    assert (scale.reversed, scale.opposed) == ((1, 4), ())


def test_omega_of_an_exact_model(backend):
    loadings = np.array([0.9, 0.7, 0.5, 0.4])
    r = np.where(np.eye(4), 1, np.outer(loadings, loadings))
    scale = xmsa.reliability(xmsa.Moments.from_matrix(backend.array(r)))
    assert scale.omega == pytest.approx(loadings.sum() ** 2 / r.sum())
    backend.assert_close(scale.loadings, loadings)


def test_items_keyed_the_wrong_way_are_named():
    frame = pd.DataFrame(items() * [1, -1, 1, -1, 1], columns=list("abcde"))
    for reverse, named in ((None, "'b', 'd'"), ("b", "'d'"), (["b", 3, "e"], "'e'")):
        with pytest.warns(xmsa.StatisticalWarning, match=rf"Item\(s\) {named} run against.*reverse"):
            assert f"Item(s) {named} run" in xmsa.reliability(frame, reverse).summary()
    scale = xmsa.reliability(frame, frame.columns[[1, 3]])
    assert scale.alpha == pytest.approx(alpha(items()))
    assert "Reversed: 'b', 'd'" in scale.summary()
    assert scale.to_frame()["Alpha if deleted"].to_dict() == dict(
        zip("abcde", scale.alpha_if_deleted, strict=True)
    )


def test_batches_and_dask():
    x = items()
    for source in (iter(np.split(x, 4)), pytest.importorskip("dask.array").from_array(x, (50, 5))):
        assert xmsa.reliability(source).alpha == pytest.approx(alpha(x))


def test_two_items_have_only_alpha():
    scale = xmsa.reliability(items(p=2))
    assert scale.alpha == pytest.approx(alpha(items(p=2)))
    assert (scale.omega, scale.alpha_if_deleted) == (None, None)
    assert list(scale.to_frame().columns) == ["Item-total", "Corrected"]


def test_a_copied_item_is_a_heywood_case():
    with pytest.warns(xmsa.StatisticalWarning, match=r"behind omega leaves item\(s\) 0, 2 "):
        assert 0 < xmsa.reliability(items()[:, [0, 1, 0]]).omega < 1


@pytest.mark.parametrize(
    ("x", "reverse", "message"),
    [
        (items()[:, :1], None, "1 column"),
        (np.c_[items(), np.full(200, 3)], None, r"constant column\(s\) 5"),
        (np.argsort(items(), axis=1), None, "constant sum"),
        (items(), [5], "unknown column 5"),
        (items(), "q1", "unknown column 'q1'"),
        (items(), [1, -1, 1, 1, 1], "item 1 twice"),
    ],
)
def test_bad_input(x, reverse, message):
    with pytest.raises(xmsa.InputError, match=message):
        xmsa.reliability(x, reverse)
