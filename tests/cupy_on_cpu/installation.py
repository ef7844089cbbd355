"""The pinned wheels. They are kept outside the environment, so that only a process that asks has a CuPy."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# The stand-in replaces private parts of CuPy, so it holds for one version only.
REQUIREMENTS = (
    "cupy-cuda13x==14.2.0",
    "cuda-pathfinder==1.10.2",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-nvrtc==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
)


def digest(*texts):
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:20]


HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xmsa-cupy-on-cpu"
WHEELS = CACHE / f"wheels-{digest(REQUIREMENTS, sys.implementation.cache_tag)}"
TOOLKIT = WHEELS / "nvidia" / "cu13"
SEARCH_PATH = [str(HERE / "path"), str(WHEELS)]


@functools.cache
def has_real_cupy():
    """Whether the environment has a CuPy that finds a card. A child asks, as an import cannot be undone."""
    spec = importlib.util.find_spec("cupy")
    if spec is None or any(map(Path(spec.origin).is_relative_to, SEARCH_PATH)):
        return False
    probe = [sys.executable, "-c", "import cupy; assert cupy.is_available()"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def unsupported():
    """Why the stand-in cannot run on this machine, or None."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "CuPy's stand-in needs x86-64 Linux"
    if not shutil.which("g++"):
        return "CuPy's stand-in needs g++"
    return None


def missing():
    """Why the stand-in cannot be used now, or None."""
    if reason := unsupported():
        return reason
    return None if WHEELS.exists() else "CuPy's stand-in is not installed: run python -m tests.cupy_on_cpu"


def build_once(folder, build):
    """Unless `folder` exists, let `build` fill a draft of it. Other processes wait, and never see a part."""
    import fcntl  # Windows has none, but imports this module.

    if folder.exists():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock, contextlib.ExitStack() as stack:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=CACHE)), "draft")
            draft.mkdir()
            build(draft)
            draft.rename(folder)


def install():
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    build_once(WHEELS, lambda draft: subprocess.check_call([*pip, "--no-deps", "-t", draft, *REQUIREMENTS]))


def enable():
    """Make ``import cupy`` give the stand-in in this process."""
    sys.path[:0] = [folder for folder in SEARCH_PATH if folder not in sys.path]


def environment():
    """The environment variables of a child process in which ``import cupy`` gives the stand-in."""
    folders = [*SEARCH_PATH, os.environ.get("PYTHONPATH"), str(HERE.parent.parent)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
