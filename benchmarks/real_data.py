"""Real inputs, made from installed packages and a public model, and kept in the user's cache folder."""

import ast
import functools
import importlib.util
import re
from pathlib import Path

import numpy as np

CACHE = Path.home() / ".cache" / "xmsa-benchmarks"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DOCUMENTED = ("numpy", "scipy", "sklearn", "pandas", "matplotlib", "statsmodels")
SENTENCES = 20_000
_SENTENCE = re.compile(r"(?:^|(?<=\. ))[A-Z][a-z]* [A-Za-z ,'()-]{30,150}\.")


def _docstrings(package):
    for path in sorted(Path(importlib.util.find_spec(package).origin).parent.rglob("*.py")):
        if "tests" not in path.parts:
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    yield ast.get_docstring(node) or ""


def sentences():
    """Distinct sentences from docstrings, in a seeded order."""
    paragraphs = (part for name in DOCUMENTED for text in _docstrings(name) for part in text.split("\n\n"))
    found = sorted(
        {sentence for part in paragraphs for sentence in _SENTENCE.findall(" ".join(part.split()))}
    )
    return np.random.default_rng(0).permutation(found)[:SENTENCES].tolist()


@functools.cache
def embeddings():
    """20,000 x 384 in float32, of unit length. The first call downloads the model, and takes minutes."""
    if not (path := CACHE / "embeddings.npy").exists():
        from sentence_transformers import SentenceTransformer

        vectors = SentenceTransformer(MODEL, device="cpu").encode(sentences(), batch_size=128)
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, vectors)
    return np.load(path)


def patches(n, side=8):
    """Square patches of scikit-learn's two photographs, as whole numbers with many ties."""
    from sklearn.datasets import load_sample_images
    from sklearn.feature_extraction.image import extract_patches_2d

    images = load_sample_images().images
    parts = [extract_patches_2d(image, (side, side), max_patches=n // 2, random_state=0) for image in images]
    return np.concatenate(parts).reshape(-1, 3 * side * side).astype(float)
