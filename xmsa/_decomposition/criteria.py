"""Searching for simple structure: gradient projection (Jennrich, 2001 and 2002) from several starts.

Loadings are a small matrix that takes many small steps, so this runs on the host. All starts advance together
as one stack of k x k matrices.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOST_ITERATIONS = 5000
_STARTS = 12

Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
Move = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Turn(NamedTuple):
    """The rotated loadings are the unrotated ones times `matrix`."""

    matrix: np.ndarray
    iterations: int
    converged: bool


@functools.lru_cache(8)
def _starts(k: int) -> np.ndarray:
    """The identity, which can be a stationary point, and fixed orthogonal matrices spread at random."""
    others = np.linalg.qr(np.random.default_rng(0).standard_normal((_STARTS - 1, k, k))).Q
    return np.concat([np.eye(k)[None], others])


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1))


def _descend(
    evaluate: Evaluate, move: Move, stack: np.ndarray, tolerance: float, most: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The minima that `stack` leads to, their values and the steps taken.

    Step lengths are Barzilai and Borwein's. They converge fast only if the value may rise now and then, so a
    step need only beat a running mean of past values (Zhang and Hager).
    """
    value, gradient = evaluate(stack)
    minima, lowest, ceiling = stack.copy(), value.copy(), value
    live: np.ndarray = np.arange(len(stack))
    length: np.ndarray = np.ones(len(stack))
    for iteration in range(most):
        slope = _inner(gradient, gradient)
        if not (moving := slope > tolerance**2).all():
            minima[live], lowest[live] = stack, value
            if not moving.any():
                return minima, lowest, iteration
            live, stack, value, gradient = live[moving], stack[moving], value[moving], gradient[moving]
            slope, length, ceiling = slope[moving], length[moving], ceiling[moving]
        length = np.minimum(length, 0.5 / np.sqrt(slope))
        trial = move(stack, -length[:, None, None] * gradient)
        trial_value, trial_gradient = evaluate(trial)
        accepted = trial_value <= ceiling - 1e-4 * length * slope + 1e-14
        change = trial_gradient - gradient
        curvature = np.abs(_inner(change, gradient)) + 1e-300
        ratio = slope / curvature if iteration % 2 else curvature / (_inner(change, change) + 1e-300)
        length = length * np.where(accepted, np.minimum(ratio, 1e6), 0.25)
        stack = np.where(accepted[:, None, None], trial, stack)
        gradient = np.where(accepted[:, None, None], trial_gradient, gradient)
        value = np.where(accepted, trial_value, value)
        ceiling = np.where(accepted, 0.85 * ceiling + 0.15 * value, ceiling)
    minima[live], lowest[live] = stack, value
    return minima, lowest, most


def _search(evaluate: Evaluate, move: Move, k: int) -> Turn:
    """Descend roughly from every start, and then from the best to full precision."""
    stack, values, rough = _descend(evaluate, move, _starts(k), 1e-6, MOST_ITERATIONS // 10)
    best = np.argmax(values <= values.min() + 1e-9)  # Rounding must not choose among equal minima.
    stack, _, fine = _descend(evaluate, move, stack[best][None], 1e-13, MOST_ITERATIONS)
    gradient = evaluate(stack)[1]
    return Turn(stack[0], rough + fine, bool(_inner(gradient, gradient)[0] < 1e-18))


def _unit_scale(loadings: np.ndarray) -> np.ndarray:
    """`loadings`, transposed and scaled so that criteria and their curvatures are near 1."""
    a = loadings / np.abs(loadings).max()
    return np.ascontiguousarray(a.T) / np.sum(np.sum(a * a, axis=1) ** 2) ** 0.25


def orthomax(loadings: np.ndarray, gamma: float) -> Turn:
    """The orthogonal rotation for quartimax (`gamma` 0), varimax (1) or equamax (k / 2)."""
    a, (p, k) = _unit_scale(loadings), loadings.shape
    eye = np.eye(k)

    def evaluate(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rotated = stack.mT @ a
        squares = rotated * rotated
        squares -= gamma / p * np.vecdot(rotated, rotated)[..., None]
        pull = rotated @ (rotated * squares).mT
        return -np.trace(pull, axis1=1, axis2=2) / 4, (pull.mT - pull) / 2

    def move(stack: np.ndarray, skew: np.ndarray) -> np.ndarray:
        return stack @ np.linalg.solve(eye - skew / 2, eye + skew / 2)  # Cayley's transform is orthogonal.

    return _search(evaluate, move, k)


def oblimin(loadings: np.ndarray) -> Turn:
    """The oblique rotation with the least products of squared loadings within rows (direct quartimin)."""
    a = _unit_scale(loadings)

    def evaluate(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inverse = np.linalg.inv(stack)
        rotated = inverse @ a
        squares = rotated * rotated
        pull = (rotated * (squares.sum(axis=1, keepdims=True) - squares)) @ rotated.mT
        gradient = -inverse.mT @ pull
        along = (stack * gradient).sum(axis=1, keepdims=True)
        return np.trace(pull, axis1=1, axis2=2) / 4, gradient - stack * along

    def move(stack: np.ndarray, step: np.ndarray) -> np.ndarray:
        axes = stack + step
        return axes / np.sqrt((axes * axes).sum(axis=1, keepdims=True))

    turn = _search(evaluate, move, loadings.shape[1])
    return turn._replace(matrix=np.linalg.inv(turn.matrix).T)


def promax(varimax: np.ndarray) -> np.ndarray:
    """The oblique rotation that takes `varimax` loadings closest to their fourth powers."""
    a = varimax / np.abs(varimax).max()
    target = a / np.abs(a).max(axis=0)
    matrix = np.linalg.lstsq(a, target * np.abs(target) ** 3)[0]
    return matrix * np.linalg.norm(np.linalg.inv(matrix), axis=1)
