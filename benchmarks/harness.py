"""Times xmsa and its peers side by side, checks that they agree, and prints a Markdown table."""

import argparse
import compileall
import gc
import json
import math
import re
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import xmsa


@dataclass
class Contest:
    """One job. ``check(ours, theirs)`` asserts that our answer agrees with the first peer's."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    check: Callable[[Any, Any], None] | None = None


@dataclass
class Case:
    """A named contest, whose data is made only if the case is chosen.

    It is not `alike` if the peer does other work, such as a grid search, and then counts in no mean.
    """

    name: str
    build: Callable[[], Contest]
    alike: bool = True


@dataclass
class Row:
    """What a case measured. Times are in seconds and memory in bytes."""

    name: str
    ours: float
    memory: int
    alike: bool = True
    peer: str | None = None
    theirs: float | None = None

    @property
    def ratio(self):
        return self.theirs / self.ours

    def markdown(self):
        cells = [self.name, seconds(self.ours), f"{self.memory / 1e6:.0f} MB", "", "", ""]
        if self.peer:
            peer = self.peer if self.alike else f"{self.peer} (other work)"
            cells[3:] = peer, seconds(self.theirs), f"{float(f'{self.ratio:.2g}'):g}x"
        return "| " + " | ".join(cells) + " |"


HEADER = "| Case | xmsa | Peak memory | Fastest peer | Its time | Speed-up |\n|" + "---|" * 6


def best_time(call, budget, rival=math.inf):
    """The shortest of as many runs as fit in `budget` seconds, and the last answer.

    A first run pays for memory that the system has yet to map, so there are two at least, unless the
    first takes over three seconds or is far behind a `rival` time.
    """
    times = []
    gc.collect()
    while not times or sum(times) < budget or (len(times) < 2 and times[0] < min(3, 4 * rival)):
        answer = None  # Freed before the clock starts.
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return min(times), answer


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


def measure(case, budget, alone=False):
    contest = case.build()
    ours, answer = best_time(contest.ours, budget)
    memory = peak_memory(contest.ours)
    row = Row(case.name, ours, memory, case.alike)
    for name, call in {} if alone else contest.peers.items():
        taken, theirs = best_time(call, budget, row.theirs or math.inf)
        if contest.check and row.peer is None:
            contest.check(answer, theirs)
        if row.peer is None or taken < row.theirs:
            row.peer, row.theirs = name, taken
        del theirs
    if row.peer and row.ours + row.theirs < budget:  # A second turn each evens out a drifting machine.
        row.ours = min(row.ours, best_time(contest.ours, budget / 2)[0])
        row.theirs = min(row.theirs, best_time(contest.peers[row.peer], budget / 2)[0])
    return row


def prepare():
    """Compile the kernels, and the bytecode that an installed package has but a checkout may lack."""
    compileall.compile_dir(Path(xmsa.__file__).parent, quiet=1)
    xmsa.warm_up()


def run(cases):
    """The command line of a benchmark module."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases whose name matches this regex")
    parser.add_argument("--budget", type=float, default=0.2, help="seconds to spend repeating each call")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--record", type=Path, help="also append each result to this file, as a line of JSON")
    options = parser.parse_args()
    prepare()
    print(HEADER)
    for case in cases:
        if re.search(options.pattern, case.name):
            row = measure(case, options.budget, options.alone)
            print(row.markdown(), flush=True)
            if options.record:
                with options.record.open("a", encoding="utf-8") as file:
                    print(json.dumps(asdict(row)), file=file)
