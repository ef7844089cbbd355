"""Gower's distance against R's daisy, on frames of each library and on arrays."""

import json
from pathlib import Path

import numpy as np
import pytest

import xmsa
from tests.cluster.plans import ROUTES, planned
from tests.optional import optional

pd, pl, pa = optional("pandas"), optional("polars"), optional("pyarrow")

R = json.loads(Path(__file__).with_name("answers.json").read_text())
MIXED, GRADES = R["mixed"], R["grades"]
MARKS = {"categorical": ["code"], "asymmetric": ["rare"]}
METHODS = {"single": "single", "complete": "complete", "average": "average", "weighted": "mcquitty"}
LIBRARIES = ["pandas", "pandas categories", "polars", "arrow"]


def frame(library="pandas"):
    if library == "polars":
        return pl.DataFrame(MIXED, schema_overrides={"grade": pl.Enum(GRADES), "town": pl.Categorical})
    if library == "arrow":
        codes = pa.array([grade and GRADES.index(grade) for grade in MIXED["grade"]])
        return pa.table(MIXED | {"grade": pa.DictionaryArray.from_arrays(codes, GRADES, ordered=True)})
    table = pd.DataFrame(MIXED | {"grade": pd.Categorical(MIXED["grade"], GRADES, ordered=True)})
    kinds = {"town": "category", "smokes": "boolean", "age": "Int64", "rare": "category"}
    return table if library == "pandas" else table.astype(kinds)


def numbers():
    codes = {"north": 0.125, "east": 0.25, "south": -7} | {grade: k for k, grade in enumerate(GRADES)}
    return np.array([[codes.get(cell, cell) for cell in column] for column in MIXED.values()], float).T


@pytest.mark.parametrize("library", LIBRARIES)
def test_frames_agree_with_r(library):
    x = frame(library)
    np.testing.assert_allclose(xmsa.pdist(x, "gower", **MARKS), R["gower"], rtol=1e-12)
    np.testing.assert_allclose(xmsa.pdist(x, "gower", w=R["w"], **MARKS), R["weighted"], rtol=1e-12)
    across = xmsa.cdist(x[:5], x[5:], "gower", **MARKS)
    np.testing.assert_allclose(across, xmsa.squareform(R["gower"])[:5, 5:], rtol=1e-12)
    if library != "pandas categories":
        np.testing.assert_allclose(xmsa.pdist(x, "gower"), R["plain"], rtol=1e-12)


def test_arrays_agree_with_r(backend):
    x, marks = backend.array(numbers()), {"categorical": [2, 6], "asymmetric": [4, 5]}
    backend.assert_close(xmsa.pdist(x, "gower", **marks), R["gower"])
    backend.assert_close(xmsa.pdist(x, "gower", w=R["w"], **marks), R["weighted"])
    tree = xmsa.linkage(x, metric="gower", **marks)
    backend.assert_close(tree.heights, R["gower_heights"]["average"])
    backend.assert_close(
        xmsa.silhouette(x, R["labels"], "gower", per_row=True, **marks), R["silhouette"], atol=1e-6
    )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("method", METHODS)
def test_linkage_agrees_with_r(route, method):
    tree = planned(**ROUTES[route])(frame(), method, "gower", **MARKS)
    np.testing.assert_allclose(tree.heights, R["gower_heights"][METHODS[method]], rtol=1e-12)


def test_a_tree_measures_its_frame_again_after_saving(tmp_path):
    x = frame()
    xmsa.save(xmsa.linkage(x, metric="gower", categorical=[6], asymmetric="rare"), tmp_path / "tree")
    tree = xmsa.load(tmp_path / "tree")
    assert (tree.cut(3) + 1).tolist() == R["labels"]
    for table in (x, x[x.columns[::-1]]):
        assert tree.cophenetic_correlation(table) == pytest.approx(R["cophenetic"], rel=1e-12)
    choice = xmsa.choose_k(x, tree, [3])
    assert choice.silhouette[0] == pytest.approx(np.mean(R["silhouette"]), rel=1e-12)
    assert choice.calinski_harabasz is None


def test_the_estimator_and_the_dendrogram():
    estimators = pytest.importorskip("xmsa.estimators")
    model = estimators.AgglomerativeClustering(3, metric="gower", linkage="average", metric_params=MARKS)
    assert (model.fit_predict(frame()) + 1).tolist() == R["labels"]
    assert len(xmsa.plot.dendrogram(model.tree_, 3).get_xticklabels()) == 14


def test_booleans_are_asymmetric_unless_marked_categorical():
    x = pd.DataFrame({"a": [False, False, True], "b": [False, False, False], "c": [0, 1, 1]})
    np.testing.assert_allclose(xmsa.pdist(x, "gower"), [1, 1, 1 / 2])
    np.testing.assert_allclose(xmsa.pdist(x, "gower", categorical=["a", "b"]), [1 / 3, 2 / 3, 1 / 3])
    assert xmsa.pdist(x[["a", "b"]], "gower").tolist() == [0, 1, 1]


def test_new_rows_are_coded_as_the_old():
    x = frame()[["age", "town", "grade"]].dropna()
    y = pd.DataFrame({"grade": [x.grade.iloc[0]], "town": ["west"], "age": [None]})
    assert xmsa.cdist(x, y, "gower")[0, 0] == 0.5
    with pytest.raises(xmsa.InputError, match="'grade' has other ordered categories"):
        xmsa.cdist(x, y.assign(grade="new"), "gower")
    with pytest.raises(TypeError, match="'town' holds categories in x, but numbers in y"):
        xmsa.cdist(x, y.assign(town=1), "gower")


def test_close_rows_and_huge_ranges(backend):
    far, huge = backend.pick(1e15, 1e7), backend.pick(1.7e308, 3e38)
    x = backend.array([[far, huge], [far + 1, huge], [0, -huge]])
    backend.assert_close(
        xmsa.pdist(x, "gower"), [0.5 / (far + 1), 1 - 0.5 / (far + 1), 1], rtol=backend.pick(1e-14, 1e-6)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: xmsa.pdist(x, "gower", asymmetric=["age"]), "'age' is in asymmetric"),
        (lambda x: xmsa.pdist(x, "gower", asymmetric=["town"]), "'town' is in asymmetric"),
        (lambda x: xmsa.pdist(x, "gower", categorical=["size"]), "unknown column 'size'"),
        (lambda x: xmsa.pdist(x.assign(town=None), "gower"), "'town' of x has only missing"),
        (lambda x: xmsa.pdist(x.assign(day=pd.Timestamp(0)), "gower"), "'day' of x holds Datetime"),
        (lambda x: xmsa.pdist(x, "gower", missing="raise"), "x has NaN"),
        (lambda x: xmsa.pdist(x[:0], "gower"), "at least one row"),
        (lambda x: xmsa.cdist(x, numbers(), "gower"), "both as data frames"),
        (lambda x: xmsa.linkage(x, "ward", "gower"), "needs Euclidean distances"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((xmsa.InputError, xmsa.InputTypeError), match=message):
        call(frame())
