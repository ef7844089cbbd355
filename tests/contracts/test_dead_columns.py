"""Dead columns count as constant everywhere, and columns in small units do not."""

import numpy as np
import pytest

import xmsa
from tests import hard_tables


def embeddings(backend, n=200, p=32, seed=0):
    return hard_tables.with_dead_columns(seed, n, p, backend.precision)


@pytest.mark.parametrize(("n", "unit"), [(20, 1e8), (20, 1), (200, 1e-3)])
def test_dead_columns_have_no_variance(backend, n, unit):
    x, dead = embeddings(backend, n)
    x *= unit
    summary = xmsa.moments(backend.array(x))
    assert backend.host(summary.constant).tolist() == dead.tolist()
    backend.assert_close(summary.cov, np.cov((x * ~dead).T), atol=backend.pick(1e-17, 1e-8) * unit**2)
    for values in (summary.cov, summary.corr, summary.std):
        assert not backend.host(values)[dead].any()


@pytest.mark.parametrize(("method", "level"), [("zscore", 0), ("minmax", 0), ("efficacy", 60)])
def test_scalings_do_not_amplify_dead_columns(backend, method, level):
    x, dead = embeddings(backend)
    fit = xmsa.scaler(backend.array(x), method)
    assert backend.host(fit.constant).tolist() == dead.tolist()
    assert (backend.host(fit.transform(backend.array(x)))[:, dead] == level).all()
    noisy = backend.host(fit.transform(backend.array(x + 1e-7)))
    np.testing.assert_allclose(noisy[:, dead], level, atol=1e-5)


def test_a_dead_column_at_its_best_value_scores_in_full(backend):
    x, dead = embeddings(backend)
    scores = backend.host(xmsa.efficacy(backend.array(x), kinds=0))
    np.testing.assert_allclose(scores[:, dead], 100, rtol=1e-6)


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize("standardize", [False, True])
def test_dead_columns_are_in_no_component(backend, n, standardize):
    x, dead = embeddings(backend, n)
    fit = xmsa.pca(backend.array(x), standardize=standardize, whiten="zca")
    live = x[:, ~dead].astype(float)
    expected = np.linalg.eigvalsh(np.corrcoef(live.T) if standardize else np.cov(live.T))[::-1]
    assert fit.rank == min(n - 1, 29)
    backend.assert_close(fit.eigenvalues[: fit.rank], expected[: fit.rank])
    assert not backend.host(fit.projection)[dead].any()
    assert backend.host(fit.constant).tolist() == dead.tolist()
    assert "onstant" in str(fit.summary())


def test_factor_analysis_names_dead_columns(backend):
    x, dead = embeddings(backend)
    with pytest.raises(ValueError, match=f"constant column.* {np.flatnonzero(dead)[0]},"):
        xmsa.factor(backend.array(x), 2)


@pytest.mark.parametrize("method", ["zscore", "minmax"])
def test_deadness_is_judged_on_the_whole_table(backend, method):
    x, dead = embeddings(backend)
    revived = np.flatnonzero(dead)[0]
    x[150:, revived] = np.linspace(-0.1, 0.1, 50)
    dead[revived] = False
    whole = xmsa.scaler(backend.array(x), method)
    parts = xmsa.scaler((backend.array(part) for part in np.split(x, [1, 3, 150])), method)
    assert backend.host(parts.constant).tolist() == dead.tolist()
    backend.assert_close(parts.scale, backend.host(whole.scale))


def test_dask_blocks_and_files_agree_on_dead_columns(tmp_path):
    array = pytest.importorskip("dask.array")
    x, dead = hard_tables.with_dead_columns(0, 200, 32, "float32")
    revived = np.flatnonzero(dead)[0]
    x[-1, revived], dead[revived] = 0.5, False
    xmsa.save(xmsa.moments(array.from_array(x, chunks=(70, 32))), tmp_path / "moments")
    assert xmsa.load(tmp_path / "moments").constant.tolist() == dead.tolist()


def test_a_summary_keeps_what_dead_columns_hold(backend):
    x, dead = embeddings(backend)
    summary = xmsa.moments(backend.array(x[:100])) + xmsa.moments(backend.array(x[100:]))
    backend.assert_close(summary.select(dead).std, x[:, dead].astype(float).std(axis=0, ddof=1))


def test_constant_columns_do_not_hide_dead_ones(backend):
    x, dead = embeddings(backend)
    summary = xmsa.moments(backend.array(np.c_[x, np.zeros((200, 40))]))
    assert backend.host(summary.constant).tolist() == [*dead, *[True] * 40]


def test_a_summary_names_dead_columns(backend):
    x, dead = embeddings(backend)
    summary = xmsa.moments(backend.array(x)).summary()
    assert f"Constant: {', '.join(map(str, np.flatnonzero(dead)))}" in summary


@pytest.mark.parametrize(("p", "small"), [(12, 6), (12, 1), (45, 2)])
def test_mixed_units_keep_every_column(backend, p, small):
    x = backend.array(hard_tables.in_mixed_units(0, 100, p, backend.precision, small))
    weights = backend.array(hard_tables.extreme_weights(0, 100))
    for fit in (xmsa.moments(x), xmsa.moments(x, weights=weights), xmsa.scaler(x, "minmax")):
        assert not backend.host(fit.constant).any()
    assert xmsa.pca(x).rank == p


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize("standardize", [False, True])
def test_whitening_has_the_gradient_of_the_live_columns(n, standardize):
    torch = pytest.importorskip("torch")
    x, dead = hard_tables.with_dead_columns(0, n, 32, "float32")
    gradients = []
    for table, live in ((x, ~dead), (x[:, ~dead], slice(None))):
        rows = torch.tensor(table, requires_grad=True)
        xmsa.nn.whiten(rows, standardize=standardize)[:, live].pow(3).mean().backward()
        gradients.append(rows.grad.numpy())
    np.testing.assert_allclose(gradients[0][:, ~dead], gradients[1], atol=1e-5)
    assert np.abs(gradients[0][:, dead]).max() < 1e-5
