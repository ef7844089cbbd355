"""Imports point one way, heavy libraries stay where they belong, and `import xmsa` loads none of them."""

import ast
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[2] / "xmsa"
#: A part may import itself and the parts on earlier lines.
LAYERS = [
    {"_context", "_extras", "_files"},
    {"_messages"},
    {"_errors"},
    {"_options"},
    {"_arrays"},
    {"_runtime"},
    {"_input"},
    {"_results"},
    {"_moments"},
    {"_distance", "_scaling"},
    {"_cluster", "_decomposition"},
    {"_factor", "_regression"},
    {"_warm_up"},
    {"__init__"},
    {"distributed", "estimators", "nn", "plot"},
    {"cli"},
    {"__main__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
#: Where each library may be imported.
HOMES = {
    "torch": r"_arrays/|_runtime/|nn|distributed",
    "cupy": r"_arrays/|_runtime/",
    "cupyx": r"_arrays/",
    "numba": r"_runtime/|.*_numba\.py",
    "llvmlite": r"_runtime/|.*_numba\.py",
    "triton": r"_runtime/|.*_triton\.py",
    "dask": r"_input/dask\.py",
    "sklearn": r"estimators/",
    "matplotlib": r"plot/|cli/",
}


def imports(path):
    """The dotted names that a module imports at run time, at any depth."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    source = path.read_text("utf-8")
    tree = ast.parse(source)
    for node in tree.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "part", sorted({path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")})
)
def test_imports_point_one_way(part):
    name = part.removesuffix(".py")
    for path in (PACKAGE / part).rglob("*.py") if name == part else [PACKAGE / part]:
        for imported in imports(path):
            library, target, *_ = [*imported.split("."), "__init__"]
            assert re.match(HOMES.get(library, ""), path.relative_to(PACKAGE).as_posix()), (
                f"{path} imports {imported}"
            )
            if library == "xmsa" and target != name:
                assert LEVEL.get(target, LEVEL["__init__"]) < LEVEL[name], f"{path} imports {imported}"


def test_import_and_small_jobs_load_nothing_heavy():
    program = """
import sys, numpy as np, xmsa
heavy = {"torch", "cupy", "numba", "triton", "scipy", "pandas", "narwhals", "matplotlib", "sklearn", "dask"}
assert "numpy.random" not in sys.modules
assert not heavy & set(sys.modules), heavy & set(sys.modules)
x = np.random.default_rng(0).normal(size=(500, 8))
for method in ("single", "average", "ward", "centroid"):
    xmsa.choose_k(x, xmsa.linkage(x, method))
xmsa.linkage(np.r_[x, -x], "ward"), xmsa.linkage(np.r_[x, -x], "average")
xmsa.pdist(x, "cityblock"), xmsa.pca(xmsa.zscore(x)), xmsa.ols(x[:, 1:], x[:, 0])
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=PACKAGE.parent, check=True)
