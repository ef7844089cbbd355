"""Searching for simple structure: gradient projection (Jennrich, 2001 and 2002) from several starts.

Loadings are a small matrix that takes many small steps, so this runs on the host. All starts advance together
as one stack of k x k matrices. The loadings come scaled, so that the largest is near 1.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOST_ITERATIONS = 5000
_STARTS = 12
#: How many starts are tried in all, if the first ones end in different minima.
_MOST_STARTS = 60
#: The least curvature assumed, so that a factor with next to no loadings does not jump about.
_FLAT = 1e-9


class _Points(NamedTuple):
    """A stack of rotations, the criterion at each, and its gradient in steps divided by `scaling`.

    `scaling` is a diagonal preconditioner: about the root of the curvature along each entry, so that
    weak factors turn as fast as any.
    """

    stack: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    scaling: np.ndarray


Evaluate = Callable[[np.ndarray], _Points]
Move = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Turn(NamedTuple):
    """The rotated loadings are the unrotated ones times `matrix`."""

    matrix: np.ndarray
    iterations: int
    converged: bool


@functools.lru_cache(8)
def _starts(k: int, count: int) -> np.ndarray:
    """The identity, which can be a stationary point, and fixed orthogonal matrices spread at random."""
    others = np.linalg.qr(np.random.default_rng(0).standard_normal((count - 1, k, k))).Q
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
    here = evaluate(stack)
    minima, lowest = stack.copy(), here.value.copy()
    reference = here.value
    active: np.ndarray = np.arange(len(stack))
    length: np.ndarray = np.ones(len(stack))
    for iteration in range(most):
        slope = _inner(here.gradient, here.gradient)
        if not (moving := slope > tolerance**2).all():
            minima[active], lowest[active] = here.stack, here.value
            if not moving.any():
                return minima, lowest, iteration
            here = _Points(*(part[moving] for part in here))
            active, slope, length, reference = (
                active[moving],
                slope[moving],
                length[moving],
                reference[moving],
            )
        step = here.gradient / here.scaling
        length = np.minimum(length, 0.5 / np.sqrt(_inner(step, step)))
        trial = evaluate(move(here.stack, -length[:, None, None] * step))
        accepted = trial.value <= reference - 1e-4 * length * slope + 1e-14
        change = trial.gradient - here.gradient
        curvature = np.abs(_inner(change, here.gradient)) + 1e-300
        ratio = slope / curvature if iteration % 2 else curvature / (_inner(change, change) + 1e-300)
        length = length * np.where(accepted, np.minimum(ratio, 1e6), 0.25)
        reference = np.where(accepted, 0.85 * reference + 0.15 * trial.value, reference)
        if not accepted.all():
            for new, old in zip(trial, here, strict=True):
                new[~accepted] = old[~accepted]
        here = trial
    minima[active], lowest[active] = here.stack, here.value
    return minima, lowest, most


def _search(evaluate: Evaluate, move: Move, origin: np.ndarray) -> Turn:
    """Descend roughly from several turns of `origin`, and then from the best to full precision."""
    k = len(origin)

    def descend(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        return _descend(evaluate, move, origin @ starts, 1e-6, MOST_ITERATIONS // 10)

    stack, values, rough = descend(_starts(k, _STARTS))
    if np.count_nonzero(values > values.min() + 1e-7) > 1:  # The identity alone often goes astray.
        count = _MOST_STARTS if k <= 20 else 2 * _STARTS  # Many factors make each start costly.
        others, other_values, _ = descend(_starts(k, count)[_STARTS:])
        stack, values = np.concat([stack, others]), np.concat([values, other_values])
    best = np.argmax(values <= values.min() + 1e-9)  # Rounding must not choose among equal minima.
    stack, _, fine = _descend(evaluate, move, stack[best][None], 1e-12, MOST_ITERATIONS)
    gradient = evaluate(stack).gradient
    return Turn(stack[0], rough + fine, bool(_inner(gradient, gradient)[0] < 1e-18))


def _unit_scale(loadings: np.ndarray) -> np.ndarray:
    """`loadings`, transposed and scaled so that criteria and their curvatures are near 1."""
    return np.ascontiguousarray(loadings.T) / np.sum(np.vecdot(loadings, loadings) ** 2) ** 0.25


def _orthomax_problem(loadings: np.ndarray, gamma: float) -> tuple[Evaluate, Move]:
    a = _unit_scale(loadings)
    p, k = loadings.shape
    eye = np.eye(k)

    def evaluate(stack: np.ndarray) -> _Points:
        rotated = stack.mT @ a
        squares = rotated * rotated
        fourth = np.vecdot(squares, squares) + _FLAT
        scaling = np.sqrt(fourth[:, :, None] + fourth[:, None, :])
        squares -= gamma / p * np.vecdot(rotated, rotated)[..., None]
        products = rotated @ (rotated * squares).mT
        return _Points(
            stack, -np.trace(products, axis1=1, axis2=2) / 4, (products.mT - products) / 2 / scaling, scaling
        )

    def move(stack: np.ndarray, skew: np.ndarray) -> np.ndarray:
        return stack @ np.linalg.solve(eye - skew / 2, eye + skew / 2)  # Cayley's transform is orthogonal.

    return evaluate, move


def orthomax(loadings: np.ndarray, gamma: float) -> Turn:
    """The orthogonal rotation for quartimax (`gamma` 0), varimax (1) or equamax (k / 2)."""
    return _search(*_orthomax_problem(loadings, gamma), np.eye(loadings.shape[1]))


def oblimin(loadings: np.ndarray) -> Turn:
    """The oblique rotation with the least products of squared loadings within rows (direct quartimin)."""
    a = _unit_scale(loadings)

    def evaluate(stack: np.ndarray) -> _Points:
        inverse = np.linalg.inv(stack)
        rotated = inverse @ a
        squares = rotated * rotated
        common = squares.sum(axis=1, keepdims=True)
        scaling = np.sqrt(common @ squares.mT + _FLAT)
        products = (rotated * (common - squares)) @ rotated.mT
        gradient = -inverse.mT @ products
        gradient -= stack * (stack * gradient).sum(axis=1, keepdims=True)
        return _Points(stack, np.trace(products, axis1=1, axis2=2) / 4, gradient / scaling, scaling)

    def move(stack: np.ndarray, step: np.ndarray) -> np.ndarray:
        axes = stack + step
        return axes / np.sqrt((axes * axes).sum(axis=1, keepdims=True))

    # With many weak factors, random starts alone can all end with one strong factor split in two.
    start = _starts(loadings.shape[1], _STARTS)[-1:]
    quartimax, _, _ = _descend(*_orthomax_problem(loadings, 0), start, 1e-6, MOST_ITERATIONS // 10)
    turn = _search(evaluate, move, quartimax[0])
    return turn._replace(matrix=np.linalg.inv(turn.matrix).T)


def promax(varimax: np.ndarray) -> np.ndarray:
    """The oblique rotation that takes `varimax` loadings closest to their fourth powers."""
    target = varimax / np.abs(varimax).max(axis=0)
    matrix = np.linalg.lstsq(varimax, target * np.abs(target) ** 3)[0]
    return matrix * np.linalg.norm(np.linalg.inv(matrix), axis=1)
