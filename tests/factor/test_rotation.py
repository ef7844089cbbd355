"""Rotations: conventions, awkward starts and invariants."""

import numpy as np
import pytest

import xmsa
from tests.optional import optional
from xmsa._factor import criteria

pd = optional("pandas")

METHODS = ["varimax", "quartimax", "equamax", "oblimin", "promax", "promax_kaiser"]
A = np.array([[0.7, 0.3], [0.6, 0.4], [0.8, 0.2], [0.6, -0.5], [0.5, -0.4], [0.4, -0.1]])


def test_a_start_at_the_worst_point(backend):
    turned = xmsa.rotate(backend.array([[0.6, 0.5], [0.6, 0.5], [0.6, -0.5], [0.6, -0.5]]), "varimax")
    large, small = 0.7778175, 0.0707107
    backend.assert_close(turned.loadings, [[large, small]] * 2 + [[small, large]] * 2, atol=1e-7)


def test_conventions(backend):
    def first_row(*args, **options):
        return backend.xp.abs(xmsa.rotate(backend.array(A), *args, **options).loadings[0, :])

    backend.assert_close(first_row(), [0.730470, 0.215439], atol=1e-6)
    backend.assert_close(first_row(normalize=False), [0.742931, 0.167492], atol=1e-6)
    backend.assert_close(first_row("promax"), [0.763, 0.002], atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_zero_rows_and_columns_stay_zero(backend, method):
    turned = xmsa.rotate(backend.array(np.pad(A, ((0, 1), (1, 0)))), method)
    loadings = backend.host(turned.loadings)
    assert not loadings[-1].any()
    assert not loadings[:, -1].any()
    np.testing.assert_allclose(backend.host(turned.structure)[:-1] @ loadings[:-1].T, A @ A.T, atol=1e-6)
    assert not xmsa.rotate(np.zeros((3, 2)), method).loadings.any()


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", [1, 3, 6])
def test_the_answer_depends_on_neither_axes_nor_units(method, k, normalize):
    generator = np.random.default_rng(k)
    a = np.repeat(np.diag(np.linspace(0.9, 0.5, k)), 4, axis=0) + 0.15 * generator.normal(size=(4 * k, k))
    turned = xmsa.rotate(a, method, normalize=normalize)
    other = xmsa.rotate(
        a @ np.linalg.qr(generator.normal(size=(k, k))).Q * 1e100, method, normalize=normalize
    )
    np.testing.assert_allclose(other.loadings / 1e100, turned.loadings, atol=1e-9)
    np.testing.assert_allclose(a @ turned.matrix, turned.loadings, atol=1e-13)
    np.testing.assert_allclose(turned.loadings @ turned.phi @ turned.loadings.T, a @ a.T, atol=1e-12)
    assert np.all(turned.loadings.sum(axis=0) > 0)
    assert np.all(np.diff(np.sum(turned.loadings * turned.structure, axis=0)) <= 0)


@pytest.mark.parametrize("seed", range(5))
def test_varimax_beats_every_angle(seed):
    a = np.random.default_rng(seed).normal(size=(7, 2))
    angles = np.linspace(0, np.pi / 2, 2000)
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    best = np.var((a @ turns) ** 2, axis=1).sum(axis=1).max()
    assert np.var(xmsa.rotate(a, normalize=False).loadings ** 2, axis=0).sum() >= best - 1e-12


@pytest.mark.parametrize("method", ["varimax", "oblimin"])
@pytest.mark.parametrize("k", [3, 4])
def test_a_symmetric_start_is_left(method, k):
    """The principal axes of equal blocks are a stationary point of every criterion."""
    simple = 0.8 * np.repeat(np.eye(k), 3, axis=0)
    axes = np.linalg.qr(np.c_[np.ones(k), np.tri(k, k - 1)]).Q
    np.testing.assert_allclose(xmsa.rotate(simple @ axes, method).loadings, simple, atol=1e-9)


def test_more_starts_find_a_rare_minimum(monkeypatch):
    def quartimin():
        squares = xmsa.rotate(a, "oblimin").loadings ** 2
        return np.sum(np.triu(squares.T @ squares, 1))

    generator = np.random.default_rng(133)
    k = generator.integers(4, 9)
    a = generator.choice([-1.0, 1.0], size=(4 * k, k))
    found = quartimin()
    monkeypatch.setattr(criteria, "_MOST_STARTS", criteria._STARTS + 1)
    assert found < 0.999 * quartimin()


def test_non_convergence_is_reported(monkeypatch):
    monkeypatch.setattr(criteria, "MOST_ITERATIONS", 1)
    with pytest.warns(xmsa.StatisticalWarning, match="did not converge"):
        assert not xmsa.rotate(A, "oblimin").converged


def test_the_index_names_the_variables():
    summary = xmsa.rotate(pd.DataFrame(A, index=list("uvwxyz")), "oblimin").summary()
    assert [line[0] for line in summary.splitlines() if line[:2].strip() in set("uvwxyz")] == list("vuwxyz")


@pytest.mark.parametrize(
    ("loadings", "method", "message"),
    [
        (A.T, "varimax", "variables in rows"),
        (A, "geomin", "Unknown method"),
        (np.where(A == 0.8, np.nan, A), "varimax", "row 2, column 0"),
        (A[:, [0, 0]], "oblimin", "linearly dependent"),
    ],
)
def test_bad_input(loadings, method, message):
    with pytest.raises(ValueError, match=message):
        xmsa.rotate(loadings, method)


@pytest.mark.parametrize("method", ["varimax", "oblimin"])
def test_weak_factors_do_not_slow_or_mislead_the_search(method):
    generator = np.random.default_rng(0)
    simple = np.c_[0.7 * np.eye(4)[np.arange(120) % 4], 0.03 * generator.normal(size=(120, 12))]
    found = xmsa.rotate(simple @ np.linalg.qr(generator.normal(size=(16, 16))).Q, method)
    assert found.converged
    assert found.iterations < (300 if method == "varimax" else criteria.MOST_ITERATIONS)
    np.testing.assert_allclose(np.abs(found.loadings[:, :4]).max(axis=1), 0.7, atol=0.1)
