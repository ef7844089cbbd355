"""A saved fit holds O(pk) numbers, and gives the answers that it gave before."""

import numpy as np
import pytest

import xmsa


def reloaded(result, path):
    xmsa.save(result, path)
    return xmsa.load(path)


def table(p):
    x = np.random.default_rng(0).normal(size=(p + 100, p))
    x[:, 2] = x[:, 0] + x[:, 1]
    return x


@pytest.mark.parametrize("options", [{"standardize": True}, {"whiten": "zca"}])
def test_few_components_of_many_columns(tmp_path, options):
    x = table(513)
    fit = xmsa.pca(x, 4, **options)
    loaded = reloaded(fit, tmp_path / "fit")
    assert (tmp_path / "fit").stat().st_size < 8 * 513 * (2 * 4 + 8)
    for name in ("explained_ratio", "loadings", "communalities", "projection", "constant", "mean"):
        np.testing.assert_allclose(getattr(loaded, name), getattr(fit, name), atol=1e-14)
    for name in ("transform", "hotelling_t2", "reconstruction_error", "row_cos2", "row_contributions"):
        np.testing.assert_allclose(getattr(loaded, name)(x[:3]), getattr(fit, name)(x[:3]), atol=1e-14)
    assert "Rank: 512" in loaded.summary()
    with pytest.raises(ValueError, match=r"saved without the cross-products .* save fit\.moments"):
        loaded.collinearity()
    assert fit.collinearity(0)[0].variables == (0, 1, 2)


@pytest.mark.parametrize(("p", "k"), [(512, 1), (516, 129)])
def test_cross_products_are_kept_where_they_cost_little(tmp_path, p, k):
    assert reloaded(xmsa.pca(table(p), k), tmp_path / "fit").collinearity(0)[0].variables == (0, 1, 2)


def test_the_zca_matrix_is_derived(tmp_path):
    x = table(6)[:, 1:]
    loaded = reloaded(xmsa.pca(x, whiten="zca"), tmp_path / "fit")
    with np.load(tmp_path / "fit") as archive:
        assert "zca" not in archive
    values, vectors = np.linalg.eigh(np.cov(x.T))
    np.testing.assert_allclose(loaded.projection, vectors / np.sqrt(values) @ vectors.T, atol=1e-12)
