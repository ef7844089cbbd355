"""Times xmsa and its peers side by side, checks that they agree, and prints a Markdown table."""

import argparse
import gc
import os
import platform
import re
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Contest:
    """One job. ``check(ours, theirs)`` asserts that our answer agrees with the first peer's."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    check: Callable[[Any, Any], None] | None = None


@dataclass
class Case:
    """A named contest, whose data is made only if the case is chosen."""

    name: str
    build: Callable[[], Contest]
    target: float | None = None


def best_time(call, budget):
    """The shortest of as many runs as fit in `budget` seconds (at least one), and the last answer."""
    best, spent = float("inf"), 0.0
    gc.collect()
    while spent < budget:
        answer = None  # Freed before the clock starts.
        start = time.perf_counter()
        answer = call()
        elapsed = time.perf_counter() - start
        best, spent = min(best, elapsed), spent + elapsed
    return best, answer


def peak_memory(call):
    """The most bytes that Python and NumPy held during `call`, beyond what they held before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def seconds(value):
    return f"{value:.3g} s" if value >= 1 else f"{1e3 * value:.3g} ms"


def run(cases):
    """The command line of a benchmark module."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases whose name matches this regex")
    parser.add_argument("--budget", type=float, default=1.0, help="seconds to spend repeating each call")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Case | xmsa | Peak memory | Fastest peer | Its time | Speed-up | Target |\n|" + "---|" * 7)
    for case in cases:
        if not re.search(options.pattern, case.name):
            continue
        contest = case.build()
        contest.ours()  # Loads the kernels.
        memory = peak_memory(contest.ours)
        ours, answer = best_time(contest.ours, options.budget)
        times = {}
        for name, call in {} if options.alone else contest.peers.items():
            times[name], theirs = best_time(call, options.budget)
            if contest.check and len(times) == 1:
                contest.check(answer, theirs)
            del theirs
        cells = [case.name, seconds(ours), f"{memory / 1e6:.0f} MB", "", "", "", ""]
        if times:
            peer = min(times, key=times.get)
            ratio = times[peer] / ours
            verdict = (
                "" if case.target is None else f"{case.target:.2g}x" + " (missed)" * (ratio < case.target)
            )
            cells[3:] = peer, seconds(times[peer]), f"{ratio:.2f}x", verdict
        print("| " + " | ".join(cells) + " |", flush=True)
