"""xmsa's two GPU paths beside their peers, on data that is already on the card.

`ci/gpu` runs these. Each timing is made in a child process, which is ended if it overruns.
"""

import contextlib
import functools
import importlib.util
import multiprocessing
import os
import platform
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import xmsa
from tests import cupy_on_cpu
from tests.cupy_on_cpu.interpreter import interpreting
from xmsa._arrays import core as arrays
from xmsa._arrays.core import to_host
from xmsa._runtime.kernels import triton_runs_on

from .harness import seconds

#: The library, and the kernel policy, of each of our contenders.
OURS = {
    "xmsa fused": ("torch", "always"),
    "xmsa portable": ("torch", "never"),
    "xmsa fused, CuPy": ("cupy", "always"),
    "xmsa portable, CuPy": ("cupy", "never"),
}
UPLOAD = "upload"
NEEDS = {"cuhc": "cuhc", "scikit-learn": "sklearn"}
ABSENT, NOT_REACHED = "absent", "not reached in the time allowed"
AGREEMENT = 1e-4  # How far our own answers may differ, as a share of the largest value.
WARM_UP_ROWS = 60_000
WARM_UP_LIMIT = 120  # Seconds to start a process, make the data and compile. No job's limit includes them.


def clustered(torch, n, p, options):
    return (4 * torch.randn(20, p, **options)[torch.arange(n) % 20] + torch.randn(n, p, **options),)


def noise(torch, n, p, options):
    return (torch.randn(n, p, **options),)


def embeddings(torch, n, p, options):
    """Unit vectors around 200 topics, with a falling spectrum and a common direction."""
    x = torch.randn(200, p, **options)[torch.arange(n) % 200] + torch.randn(n, p, **options)
    x = x * (1 + torch.arange(p, **options) / 10).rsqrt() + 0.2
    return (x / x.norm(dim=1, keepdim=True),)


def two_tables(torch, n, p, options):
    """Each row of the second is very near one of the first."""
    (x,) = clustered(torch, n, p, options)
    return x, x + 1e-3 * torch.randn(n, p, **options)


def linear(torch, n, p, options):
    x = torch.randn(n, p, **options).mul_(torch.linspace(1, 3, p, **options))
    return x, x[:, 0] - x[:, -1] / 2 + torch.randn(n, **options)


@dataclass
class Job:
    """`ours` and each of `peers` take the data. They give numbers to compare, or None."""

    title: str
    shape: tuple[int, int]
    data: Callable
    ours: Callable
    target: str
    peers: dict[str, Callable] = field(default_factory=dict)
    dtype: str = "float32"
    limit: float = 15  # Seconds for one contender, after its warm-up.
    has_kernels: bool = True

    @property
    def name(self):
        return f"{self.title}, {self.shape[0]:,} x {self.shape[1]}, {self.dtype}"

    @property
    def contenders(self):
        return [*(name for name in OURS if self.has_kernels or "portable" in name), *self.peers, UPLOAD]


def linkage(method, n, target, limit=15, metric="euclidean", data=clustered):
    def cuhc(x):
        import cuhc

        return cuhc.linkage(x, method, metric)[:, 2]

    def ours(x):
        return xmsa.linkage(x, method, metric).heights

    shape = n, 384 if data is embeddings else 32
    peers = {"cuhc": cuhc} if "cuhc" in target else {}
    return Job(f"{method} linkage, {metric}, {data.__name__}", shape, data, ours, target, peers, limit=limit)


def cdist(metric, p, target):
    def theirs(x, y):
        import torch

        # Except for p = 2, its kernel cannot give 2**31 distances at once.
        parts = [torch.cdist(rows, y, p) for rows in x.split(len(x) if p == 2 else 10_000)]
        return parts[0].diagonal()[:1000].clone()

    def ours(x, y):
        return 1 * xmsa.cdist(x, y, metric).diagonal()[:1000]

    return Job(f"cdist, {metric}", (50_000, 128), two_tables, ours, target, {"torch.cdist": theirs})


def linear_jobs(dtype):
    def pca(x, y):
        import sklearn.decomposition

        with sklearn.config_context(array_api_dispatch=True):
            return sklearn.decomposition.PCA(svd_solver="covariance_eigh").fit(x).explained_variance_

    def lstsq(x, y):
        import torch

        return torch.linalg.lstsq(x, y[:, None]).solution[:, 0]

    def ols(x, y):
        fit = xmsa.ols(x, y)
        return fit.coef + 0 * fit.stderr[1:]

    def read(x, y):
        x.sum()

    def product(x, y):
        x.T @ x

    job = functools.partial(Job, shape=(20_000_000, 128), data=linear, dtype=dtype, has_kernels=False)
    floors = {"floor: one read": read, "floor: one product": product}
    return [
        job(
            "pca",
            ours=lambda x, y: xmsa.pca(x).eigenvalues,
            target="within 2x of the floor; 2x scikit-learn",
            peers=floors | {"scikit-learn": pca},
        ),
        job(
            "ols with standard errors",
            ours=ols,
            target="within 2x of the floor; 5x torch.linalg.lstsq",
            peers=floors | {"torch.linalg.lstsq": lstsq},
        ),
    ]


JOBS = [
    linkage("ward", 20_000, "level with cuhc", data=noise),  # Its authors publish a time for this job.
    *(linkage(method, 20_000, "2x cuhc") for method in ("average", "complete")),
    *(linkage(method, 100_000, "2x cuhc") for method in ("ward", "single")),
    cdist("euclidean", 2, "level with torch.cdist, and right near zero"),
    cdist("cityblock", 1, "5x torch.cdist"),
    *linear_jobs("float32"),
    *linear_jobs("float64"),
    *(linkage(method, 10**6, "2x cuhc; under 8 s", 30) for method in ("ward", "single")),
    linkage("average", 10**6, "under 30 s", 45, "cosine", embeddings),
    *(linkage(method, 10**6, "under 60 s", 75) for method in ("average", "complete")),
]


@dataclass
class Timing:
    """Seconds and bytes, or the reason why there are none."""

    time: float | None = None
    memory: int | None = None
    answer: np.ndarray | None = None
    note: str = ""
    failed: bool = False


class Bench:
    """The child's side. A `rehearsal` uses tiny CPU tensors, CuPy's stand-in and Triton's interpreter."""

    def __init__(self, rehearsal):
        os.environ |= {"SCIPY_ARRAY_API": "1", "TRITON_INTERPRET": str(int(rehearsal))}
        self.rehearsal, self.device = rehearsal, "cpu" if rehearsal else "cuda"
        self.key, self.data = None, ()
        if rehearsal:
            arrays.CPU_DEVICES = frozenset()
            if not cupy_on_cpu.missing():
                cupy_on_cpu.enable()

    @property
    def torch(self):
        return importlib.import_module("torch")

    @contextlib.contextmanager
    def _running(self, library, policy):
        interpreted = self.rehearsal and (library, policy) == ("cupy", "always")
        with xmsa.kernel_policy(policy), interpreting() if interpreted else contextlib.nullcontext():
            yield

    def describe(self, path):
        """The card and the libraries of one of `OURS`. Raises if it cannot run."""
        library, policy = OURS[path]
        module = importlib.import_module(library)
        versions = f"Python {platform.python_version()}, {library} {module.__version__}"
        probe = module.zeros(1, device=self.device) if library == "torch" else module.zeros(1)
        if policy == "always":
            versions += f", Triton {importlib.import_module('triton').__version__}"
            with self._running(library, policy):
                if not triton_runs_on(probe):
                    raise RuntimeError("The fused kernels cannot run on this device.")
        if self.rehearsal:
            return f"no card, but a rehearsal whose times mean nothing. {versions}."
        if library == "torch":
            return f"{module.cuda.get_device_name()}. {versions}."
        return f"{module.cuda.runtime.getDeviceProperties(probe.device.id)['name'].decode()}. {versions}."

    def _clock(self):
        if not self.rehearsal:
            self.torch.cuda.synchronize()  # This waits for the whole device, and so for CuPy's work too.
        return time.perf_counter()

    def _best(self, call):
        """The shortest of up to four runs, which stop after a second."""
        times = []
        while len(times) < (1 if self.rehearsal else 4) and sum(times) < 1:
            start = self._clock()
            answer = call()
            times.append(self._clock() - start)
        return min(times), answer

    def _load(self, job):
        shape = (30, 3) if self.rehearsal else job.shape
        if self.key != (key := (job.data, shape, job.dtype)):
            self.key, self.data = None, ()
            self.torch.manual_seed(0)
            options = {"dtype": getattr(self.torch, job.dtype), "device": self.device}
            self.key, self.data = key, job.data(self.torch, *shape, options)
        self.torch.cuda.empty_cache()
        return self.data

    def _upload(self, data):
        size, sample = sum(a.nbytes for a in data), data[0].flatten()[: 2**26].cpu()
        taken = self._best(lambda: sample.to(self.device, copy=True))[0]
        return Timing(taken * size / sample.nbytes, note=f"{size / 1e6:,.0f} MB, at the rate of a sample")

    @contextlib.contextmanager
    def _contest(self, index, contender):
        """Gives the contender's function, and the job's data in its library."""
        job = JOBS[index]
        data, (library, policy) = self._load(job), OURS.get(contender, ("torch", "auto"))
        with contextlib.ExitStack() as stack:
            if library == "cupy":
                import cupy

                data = [cupy.asarray(a.numpy()) if self.rehearsal else cupy.from_dlpack(a) for a in data]
                stack.callback(cupy.get_default_memory_pool().free_all_blocks)
            if contender == "cuhc":  # It takes only host arrays, so its time includes their upload.
                data = [to_host(a) for a in data]
            stack.enter_context(self._running(library, policy))
            yield job.peers.get(contender, job.ours), data

    def warm_up(self, index, contender):
        """Make the data, and let CuPy and Triton compile."""
        with self._contest(index, contender) as (call, data):
            if contender != UPLOAD:
                call(*(a[:WARM_UP_ROWS] for a in data))

    def time(self, index, contender):
        cuda = self.torch.cuda
        counted = contender in OURS and OURS[contender][0] == "torch" and not self.rehearsal
        with self._contest(index, contender) as (call, data):
            if contender == UPLOAD:
                return self._upload(data)
            if counted:
                cuda.reset_peak_memory_stats()
            taken, answer = self._best(lambda: call(*data))
            memory = cuda.max_memory_allocated() - cuda.memory_allocated() if counted else None
            return Timing(taken, memory, None if answer is None else to_host(answer))


def _serve(pipe, rehearsal):
    bench = None
    while True:
        method, *arguments = pipe.recv()
        try:
            bench = bench or Bench(rehearsal)
            pipe.send(getattr(bench, method)(*arguments))
        except Exception as error:
            pipe.send(RuntimeError(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"))


class Worker:
    """The parent's side. After an error or an overrun the child is replaced, as its GPU state is in doubt."""

    def __init__(self, rehearsal=False):
        self.rehearsal, self.process, self.pipe = rehearsal, None, None

    def ask(self, limit, *request):
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, far_end = context.Pipe()
            self.process = context.Process(target=_serve, args=(far_end, self.rehearsal), daemon=True)
            self.process.start()
            far_end.close()
        try:
            self.pipe.send(request)
            reply = (
                self.pipe.recv() if self.pipe.poll(limit) else TimeoutError(f"stopped after {limit:.0f} s")
            )
        except (EOFError, OSError):
            reply = RuntimeError("the process died")
        if isinstance(reply, Exception):
            self.close()
            raise reply
        return reply

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.join(10)
            self.pipe.close()
            self.process = None


def comes_first(run):
    """Ward linkage on the fused paths, whose figures matter most, and on all paths at 100,000 rows."""
    job, contender = JOBS[run[0]], run[1]
    rows = job.shape[0] if job.title.startswith("ward") else 0
    return (rows == 100_000 and contender in OURS) or (rows == 10**6 and "fused" in contender)


def _turn(run):
    """What is likeliest to finish goes first, so that running out of time loses least."""
    index, contender = run
    if JOBS[index].shape[0] != 10**6:
        return 0 if "fused" in contender or not comes_first(run) else 2
    return 1 if "fused" in contender or contender == UPLOAD else 3 if "portable" in contender else 2


def plan(pattern, broken):
    """An empty `Timing` for each run that matches `pattern`. A run is a job's index and a contender."""
    if "xmsa portable" in broken:  # The data are made by torch, on the card.
        return {}
    runs = [(index, contender) for index, job in enumerate(JOBS) for contender in job.contenders]
    found = {}
    for index, contender in sorted(runs, key=_turn):
        if re.search(pattern, f"{JOBS[index].name}: {contender}"):
            absent = contender in broken or not importlib.util.find_spec(NEEDS.get(contender, "torch"))
            found[index, contender] = Timing(note=ABSENT if absent else NOT_REACHED)
    return found


def _ask(worker, found, run, method, limit, deadline):
    """Have the worker do one step of a `run` that is still open, and record its result or its failure."""
    left = deadline - time.monotonic()
    if found[run].note == NOT_REACHED and left > 1:
        try:
            found[run] = worker.ask(min(limit, left), method, *run) or found[run]
        except (RuntimeError, TimeoutError) as error:
            stage = "in the warm-up: " if method == "warm_up" else ""
            found[run] = Timing(note=f"{stage}{error}", failed=isinstance(error, RuntimeError))


def warm_up(worker, found, runs, deadline):
    for run in runs:
        _ask(worker, found, run, "warm_up", WARM_UP_LIMIT, deadline)


def measure(worker, found, runs, deadline):
    """Enters the timing of each of `runs` in `found`, and yields after each."""
    for run in runs:
        warm_up(worker, found, [run], deadline)
        _ask(worker, found, run, "time", JOBS[run[0]].limit, deadline)
        yield


def report(found):
    """The timings as Markdown, and whether xmsa neither failed nor disagreed with itself."""
    lines, sound = [], True
    for index in sorted({index for index, _ in found}):
        rows = {contender: timing for (i, contender), timing in found.items() if i == index}
        ours = [timing for contender, timing in rows.items() if contender in OURS and timing.time]
        best = min(ours, key=lambda timing: timing.time, default=None)
        lines += [f"### {JOBS[index].name}", "", f"Target: {JOBS[index].target}.", ""]
        lines += [
            "| Contender | Time | Over xmsa's best | Peak memory | Difference | Note |",
            "|---" * 6 + "|",
        ]
        for contender, timing in rows.items():
            cells, gap = [contender, "", "", "", "", timing.note.replace("|", "/")], 0.0
            if timing.time:
                cells[1:3] = seconds(timing.time), f"{timing.time / best.time:.2f}x" if best else ""
            if timing.memory is not None:
                cells[3] = f"{timing.memory / 1e6:,.0f} MB"
            if best and timing.answer is not None:
                same_shape = timing.answer.shape == best.answer.shape
                gap = np.max(np.abs(timing.answer - best.answer)) if same_shape else np.inf
                gap /= np.max(np.abs(best.answer))
                cells[4] = f"{gap:.0e}"
            sound &= contender not in OURS or (not timing.failed and bool(gap <= AGREEMENT))
            lines.append("| " + " | ".join(cells) + " |")
        lines.append("")
    absent = dict.fromkeys(contender for (_, contender), timing in found.items() if timing.note == ABSENT)
    return "\n".join([f"Absent: {'; '.join(absent) or 'none'}.", "", *lines]), sound
