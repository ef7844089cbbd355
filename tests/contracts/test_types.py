"""What a type checker makes of a user's program."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
#: torch's own types take too long to read, so another library's array stands in for a tensor.
START = """
import numpy as np
import xmsa
from xmsa._arrays.types import Array
class Tensor(Array): ...
tensor: Tensor
array = np.zeros((3, 2))
"""
REVEALED = {
    "xmsa.pca(tensor).components": "Tensor",
    "xmsa.pca([tensor, tensor]).eigenvalues": "Tensor",
    "xmsa.pca(xmsa.moments(tensor)).transform(tensor)": "Tensor",
    "xmsa.pca(array).components": "ndarray",
    "xmsa.pca([[1, 2], [3, 5]]).components": "ndarray",
    "xmsa.zscore(tensor)": "Tensor",
    "xmsa.cdist(tensor, tensor)": "Tensor",
    "xmsa.linkage(tensor, 'ward').cut(2)": "Tensor",
    "xmsa.factor(tensor).loadings": "Tensor",
    "xmsa.ols(tensor, tensor).params": "Tensor",
    "xmsa.ridge(array, array).predict(array)": "ndarray",
    "xmsa.estimators.PCA()": "PCA",
}
REJECTED = [
    "xmsa.linkgae",
    "xmsa.plot.dendogram",
    "xmsa.linkage(array, method='wrad')",
    "xmsa.pdist(array, 'cosin')",
    "xmsa.ols(array, array, solver='lu')",
    "xmsa.factor(array, rotation='varymax')",
    "xmsa.pca(3)",
    "xmsa.pca(array).component",
]


def test_mypy_knows_the_names_the_options_and_the_array_types(monkeypatch, tmp_path):
    api = pytest.importorskip("mypy.api")
    monkeypatch.chdir(ROOT)
    program = START + "\n".join([*(f"reveal_type({line})" for line in REVEALED), *REJECTED])
    (path := tmp_path / "program.py").write_text(program)
    report = api.run([str(path)])[0]
    found = re.findall(r"program.py:(\d+): (error|note: Revealed type is)(.*)", report)
    lines = program.splitlines()
    errors = {lines[int(number) - 1] for number, kind, _ in found if kind == "error"}
    revealed = [re.match(r' "[\w.]*?(\w+)[\["]', text)[1] for _, kind, text in found if kind != "error"]
    assert errors == set(REJECTED)
    assert dict(zip(REVEALED, revealed, strict=True)) == REVEALED
