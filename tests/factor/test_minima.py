"""Extraction ends at the lowest minimum, not at a saddle point or a poor local one."""

import numpy as np
import pytest

import xmsa
from tests.hard_tables import in_turn
from xmsa._factor.discrepancy import Point
from xmsa._runtime import thresholds

pytestmark = pytest.mark.filterwarnings("ignore:Heywood")


def blocks(sizes, within, between):
    group = np.repeat(np.arange(len(sizes)), sizes)
    r = np.where(group[:, None] == group, np.broadcast_to(within, len(sizes))[group], between)
    np.fill_diagonal(r, 1)
    return r


def sampled(seed, k, each, n):
    generator = np.random.default_rng(seed)
    common = np.repeat(generator.normal(size=(n, k)), each, axis=1) * generator.uniform(0.5, 2, k * each)
    return np.corrcoef((common + generator.normal(size=common.shape)).T)


def discrepancy(uniquenesses, r, k, method):
    """The objective and its gradient, as Jöreskog gives them."""
    if method == "ml":
        values, vectors = np.linalg.eigh(r / np.sqrt(np.outer(uniquenesses, uniquenesses)))
        values[-k:] = np.minimum(values[-k:], 1)
        return np.sum(values - np.log(values) - 1), vectors**2 @ (1 - values) / uniquenesses
    values, vectors = np.linalg.eigh(r - np.diag(uniquenesses))
    values[-k:] = np.minimum(values[-k:], 0)
    return values @ values / 2, -(vectors**2) @ values


def test_two_equal_blocks(backend, monkeypatch):
    for host_width in in_turn(backend, [0, 256]):
        monkeypatch.setattr(thresholds, "HOST_FACTOR_COLUMNS", host_width)
        r = backend.array(blocks([3, 3], 0.7, 0.3))
        fit = xmsa.factor(xmsa.Moments.from_matrix(r, n=200), 1, method="ml")
        assert fit.converged
        assert fit.chi_square == pytest.approx(240.34, abs=0.005)
        backend.assert_close(fit.loadings[:, 0], np.repeat([0.8211, 0.4567], 3), atol=1e-4)


def test_one_factor_takes_the_unrelated_block_that_gains_most(backend):
    """The first start leads to the other block."""
    for method in in_turn(backend, ["ml", "minres", "pa"]):
        size, weak = (8, 0.4) if method == "ml" else (6, 0.28)
        r, expected = blocks([2, size], [0.9, weak], 0), np.repeat([0, weak], [2, size])
        fit = xmsa.factor(xmsa.Moments.from_matrix(backend.array(r)), 1, method=method)
        backend.assert_close(fit.communalities, expected, atol=1e-5)


HARD = {
    "three equal blocks": (blocks([3, 3, 3], 0.6, 0.1), 1),
    "five equal blocks": (blocks([3] * 5, 0.8, 0.2), 2),
    "unrelated equal blocks": (blocks([3] * 4, 0.5, 0), 3),
    "unequal blocks": (blocks([2, 3, 6], [0.9, 0.8, 0.4], 0.1), 1),
    "a circle": (0.7 * np.cos(np.subtract.outer(*[np.arange(8)] * 2) * np.pi / 4) + 0.3 * np.eye(8), 1),
    **{f"too few factors {seed}": (sampled(seed, 4, 3, 200), 1 + seed % 2) for seed in range(2)},
    **{f"too many factors {seed}": (sampled(seed, 2, 5, 80), 3) for seed in range(2)},
}


@pytest.mark.parametrize("method", ["ml", "minres"])
@pytest.mark.parametrize("name", HARD)
def test_random_starts_of_another_optimiser_do_no_better(name, method):
    minimize = pytest.importorskip("scipy.optimize").minimize
    r, k = HARD[name]
    fit = xmsa.factor(xmsa.Moments.from_matrix(r), k, method=method, rotation=None)
    starts = np.random.default_rng(0).uniform(0.05, 1, (12, len(r)))
    bounds = [(0.005, 1)] * len(r)
    lowest = min(
        minimize(discrepancy, start, (r, k, method), jac=True, bounds=bounds).fun for start in starts
    )
    assert fit.converged
    assert discrepancy(fit.uniquenesses, r, k, method)[0] <= lowest + 1e-8


@pytest.mark.parametrize("likelihood", [True, False])
def test_the_cheap_test_of_convexity_is_safe(likelihood):
    generator, verdicts = np.random.default_rng(0), set()
    for seed in range(100):
        uniquenesses = generator.uniform(0.3, 0.7, 18)
        position = np.log(uniquenesses) if likelihood else uniquenesses
        point = Point(sampled(seed, 2, 9, 200), 1 + seed % 3, likelihood, position)
        verdicts.add((point.is_surely_convex(), np.linalg.eigvalsh(point.hessian())[0] > 0))
    assert verdicts == {(True, True), (False, True), (False, False)}


def test_a_hard_fit_costs_a_gpu_no_more_than_an_easy_one(stand_in, backend64):
    costs = []
    for k in (2, 4):
        r = xmsa.Moments.from_matrix(backend64.array(sampled(0, 2, 5, 80)), n=80)
        with stand_in.counting() as counts:
            xmsa.factor(r, k, method="ml", rotation="oblimin")
        costs.append((counts.launches, counts.downloads))
    assert costs[0] == costs[1]
    assert costs[0][1] <= 10
