"""Saving and loading, and the promise that old files stay readable."""

import dataclasses
import json
import os
import re

import numpy as np
import pytest

import xmsa
from tests.members import offered
from xmsa._arrays.core import is_array, to_host
from xmsa._results import saving, schema
from xmsa._results.base import Result
from xmsa._runtime import memory

pytest.importorskip("pandas")

from tests.saved.write import COLUMNS, FOLDER, ROWS, data, results

FILES = sorted(FOLDER.glob("v*/*.npz"))
#: The tests of regression check the others, whose inner kinds have new names.
SAME_KINDS = [path for path in FILES if path.stem not in ("Outline", "Design")]
#: Version 1 gave robust fits the classical F. The textbook test below checks the right one.
CORRECTED_IN_2 = r"robust\.(fvalue|f_pvalue|anova\.[fp]values)$"
HOW = "Raise VERSION, add a migration, and run python -m tests.saved.write. See docs/saving.md."


def assert_identical(loaded, result):
    if isinstance(result, Result):
        assert type(loaded) is type(result)
        for field in dataclasses.fields(result):
            if field.compare:  # The others are worked out again on loading.
                assert_identical(getattr(loaded, field.name), getattr(result, field.name))
    elif is_array(result):
        assert type(loaded) is np.ndarray
        np.testing.assert_array_equal(loaded, to_host(result), strict=True)
    else:
        assert repr(loaded) == repr(result)


def header_of(path):
    with np.load(path, allow_pickle=False) as archive:
        return json.loads(archive["xmsa_header"].tobytes())


def rewrite(path, change=lambda header: None, **entries):
    header = header_of(path)
    change(header)
    with np.load(path) as archive:
        arrays = dict(archive) | {"xmsa_header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    np.savez(path, **arrays | entries)


@pytest.fixture
def fit():
    return xmsa.scaler([[1, 2], [3, 7], [5, 3]])


@pytest.fixture
def path(tmp_path, fit):
    xmsa.save(fit, tmp_path / "fit.npz")
    return tmp_path / "fit.npz"


def test_every_kind_of_result_is_covered():
    def kinds(base):
        return {kind for child in base.__subclasses__() for kind in (child, *kinds(child))}

    own = {kind for kind in kinds(Result) if kind.__module__.startswith("xmsa.")}
    assert (
        {entry.result for entry in schema.SCHEMAS.values()}
        == own
        == {type(result) for result in results(*data()).values()}
    )


@pytest.mark.parametrize("kind", schema.SCHEMAS)
def test_fields_change_only_with_the_version(kind):
    path = FOLDER / f"v{schema.VERSION}" / f"{kind}.npz"
    assert path.exists(), "Run python -m tests.saved.write."
    fields = schema.SCHEMAS[kind].fields.keys()
    assert header_of(path)["result"]["fields"].keys() == fields, HOW


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_loaded_results_have_the_declared_types(path):
    result = xmsa.load(path)
    for name, kind in schema.SCHEMAS[type(result).__name__].fields.items():
        assert isinstance(getattr(result, name), kind), name


def test_every_version_has_files():
    assert {header_of(path)["version"] for path in FILES} == set(range(1, schema.VERSION + 1)), HOW


@pytest.mark.parametrize("path", SAME_KINDS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_old_files_give_their_answers(path):
    result, answers = xmsa.load(path), json.loads(path.with_suffix(".json").read_text("ascii"))
    kind = path.stem.partition("-")[0]
    assert (
        type(result).__name__ == kind or kind not in schema.SCHEMAS
    )  # An inner kind may have been replaced.
    found = offered(result, path.stem, *data())
    for name, expected in answers.items():
        if path.parent.name == "v1" and re.search(CORRECTED_IN_2, name):
            continue
        assert np.shape(found[name]) == np.shape(expected), name
        np.testing.assert_allclose(found[name], expected, rtol=1e-9, atol=1e-11, err_msg=name)
    if path.stem not in ("Rotation", "Stepwise", "Tree", "Tree-variables"):
        assert getattr(getattr(result, "pca", result), "columns", COLUMNS) == COLUMNS


def test_version_1_files_agree_with_the_textbook():
    def old(kind):
        return xmsa.load(FOLDER / "v1" / f"{kind}.npz")

    frame, y = data()
    x, shuffled = frame.to_numpy(), frame[list(COLUMNS[::-1])]
    design = np.c_[np.ones(14), x]
    np.testing.assert_allclose(old("Scaler").transform(shuffled), (x - x.mean(0)) / x.std(0, ddof=1))
    np.testing.assert_allclose((old("Moments") + xmsa.moments(shuffled)).cov, np.cov(np.r_[x, x].T))
    np.testing.assert_allclose(old("PCA").eigenvalues, np.linalg.eigvalsh(np.corrcoef(x.T))[::-1])
    np.testing.assert_allclose(old("Regression").predict(shuffled), design @ np.linalg.lstsq(design, y)[0])
    robust = old("Regression-robust")
    inverse, residuals = np.linalg.pinv(design), y - robust.predict(frame)
    covariance = (inverse * residuals**2) @ inverse.T * 14 / 8
    wald = robust.params[1:] @ np.linalg.solve(covariance[1:, 1:], robust.params[1:])
    np.testing.assert_allclose([robust.fvalue, robust.anova().fvalues[0]], wald / 5)
    assert old("Tree").groups(14) == [[row] for row in ROWS]
    assert old("Composite").rows == old("Diagnostics").rows == ROWS
    assert old("Tree-variables").names == old("Factors").columns == old("LeastSquares").columns == COLUMNS


@pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning")
def test_round_trip_from_any_back_end(backend, tmp_path):
    frame, y = data()
    x, y = backend.array(frame), backend.array(y)
    with xmsa.kernel_policy("never"):
        fits = results(x, y)
    for name, result in fits.items():
        xmsa.save(result, tmp_path / name)
        assert_identical(loaded := xmsa.load(tmp_path / name), result)
        for method in {"transform", "predict"} & {*dir(result)}:
            found, expected = getattr(loaded.to(x), method)(x), to_host(getattr(result, method)(x))
            if expected.dtype.kind == "i":
                np.testing.assert_array_equal(backend.host(found), expected)
            else:
                backend.assert_close(found, expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning")
def test_round_trip_of_unusual_results(tmp_path):
    x, y = data()
    odd = x.set_axis([7, "7", "a\0\n\ud800", "NaN", -(2**70)], axis=1)
    wide = x.to_numpy().T
    unusual = [
        *results(x, y).values(),
        xmsa.moments(odd),
        xmsa.scaler(x * 1e300, "efficacy", kinds=["min", 2, (1, 3), "max", "max"]),
        xmsa.linkage(x[:1]),
        xmsa.linkage(x, max_height=np.inf),
        xmsa.ols(xmsa.Moments.from_matrix(x.cov())),
        xmsa.ols(wide, wide[:, :2]),
        xmsa.pca(wide),
        xmsa.factor(x, 2, rotation="oblimin"),
    ]
    for result in unusual:
        xmsa.save(result, tmp_path / "result")
        assert_identical(xmsa.load(tmp_path / "result"), result)


def test_a_fit_with_gradients_is_saved_without_them(tmp_path):
    torch = pytest.importorskip("torch")
    x, y = (torch.tensor(np.array(a), requires_grad=True) for a in data())
    xmsa.save(fit := xmsa.ols(x, y, weights=y * y), tmp_path / "fit")
    np.testing.assert_allclose(xmsa.load(tmp_path / "fit").stderr, fit.stderr.detach())
    np.testing.assert_allclose(
        xmsa.load(tmp_path / "fit").to("torch").predict(x).detach(), fit.predict(x).detach()
    )


def test_migrations_run_in_order(path, fit, monkeypatch):
    rewrite(path, lambda header: (fields := header["result"]["fields"]).update(first=fields.pop("span")))
    monkeypatch.setattr(saving, "VERSION", (version := schema.VERSION) + 2)
    steps = {
        ("Scaler", version + 1): [lambda record: record.fields.update(second=record.fields.pop("first"))],
        ("Scaler", version + 2): [lambda record: record.fields.update(span=record.fields.pop("second"))],
    }
    monkeypatch.setattr(schema, "MIGRATIONS", steps)
    assert_identical(xmsa.load(path), fit)


def test_the_path_is_used_as_given(tmp_path, fit):
    names = ["plain", "fit.v2.bin", "模型.npz", "n" * 255]
    for name in names:
        xmsa.save(fit, str(tmp_path / name))
    assert sorted(os.listdir(tmp_path)) == sorted(names)


def test_replacing_keeps_links_and_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    xmsa.save(xmsa.moments([[1], [2]]), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert xmsa.load(path).n == 2


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(path, failure, monkeypatch):
    def fail(descriptor):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        xmsa.save(xmsa.moments([[1], [2]]), path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


def test_bad_arguments_are_named(tmp_path, fit):
    with pytest.raises(TypeError, match=r"not a numpy\.ndarray"):
        xmsa.save(np.ones(3), tmp_path / "fit")
    with pytest.raises(FileNotFoundError, match=re.escape(str(tmp_path / "absent" / "fit"))):
        xmsa.save(fit, tmp_path / "absent" / "fit")
    with pytest.raises(IsADirectoryError):
        xmsa.save(fit, tmp_path)
    with pytest.raises(FileNotFoundError):
        xmsa.load(tmp_path / "absent")
    assert not os.listdir(tmp_path)


def test_damage_is_reported_or_harmless(path, fit):
    whole, reported = path.read_bytes(), 0
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            assert_identical(xmsa.load(path), fit)
        except ValueError as error:
            reported += 1
            assert "damaged" in str(error)  # noqa: PT017
    assert reported > len(whole) / 6
    for size in (0, 3, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"fit\.npz' is damaged"):
            xmsa.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(version=schema.VERSION + 1, result=None), "Upgrade xmsa"),
        (lambda header: header.update(version="1"), "its version must be a whole number"),
        (lambda header: header.update(result=3), "holds no result"),
        (lambda header: header["result"].update(kind="fractions.Fraction"), "unknown kind"),
        (lambda header: header["result"]["fields"].pop("low"), r"fields \['low'\]"),
    ],
)
def test_an_unreadable_header_is_explained(path, change, message):
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        xmsa.load(path)


def test_contents_that_do_not_fit_are_refused_before_they_are_read(path, monkeypatch):
    with np.load(path) as saved:
        entries = dict(saved)
    np.savez_compressed(path, **entries | {"center": np.zeros(2**22 + 2**20)})
    monkeypatch.setattr(memory, "free_memory", lambda like: 2**26)
    with pytest.raises(MemoryError, match="Loading the file needs"):
        xmsa.load(path)


def test_foreign_files_and_pickles_are_refused(path):
    rewrite(path, center=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle=False"):
        xmsa.load(path)
    np.savez(path, x=np.ones(3))
    with pytest.raises(ValueError, match=r"not written by xmsa\.save"):
        xmsa.load(path)
