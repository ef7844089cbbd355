"""One pass over batches and memory maps gives what the whole table gives."""

import weakref

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import xmsa
from tests.optional import optional
from tests.summaries import joint_moments
from xmsa._input import frames
from xmsa._input.batches import is_batched, reduce_batches
from xmsa._runtime import thresholds

pd = optional("pandas")
pl = optional("polars")
pa = optional("pyarrow")

RNG = np.random.default_rng(0)
X, Y, WEIGHTS = RNG.normal(size=(40, 3)) + 1e3, RNG.normal(size=40), RNG.integers(0, 4, 40)
CUTS = [0, 1, 9, 9, 30]


def assert_cov(result, x, weights=None):
    np.testing.assert_allclose(result.to("numpy").cov, np.cov(x.T, fweights=weights), rtol=1e-11)


def loader(*arrays):
    return DataLoader(TensorDataset(*map(torch.tensor, arrays)), batch_size=7)


@pytest.mark.parametrize(
    "source",
    [
        lambda: np.split(X, CUTS),
        lambda: iter(np.split(X, CUTS)),
        lambda: (part.tolist() for part in np.split(X, CUTS)),
        lambda: (pl.DataFrame(part, orient="row") for part in np.split(X, [5])),
        lambda: pa.table(dict(zip("abc", X.T, strict=True))).to_reader(max_chunksize=7),
        lambda: zip(np.split(X, CUTS), np.split(Y, CUTS), strict=True),
        lambda: loader(X),
        lambda: loader(X, Y),
        lambda: DataLoader(torch.tensor(X), batch_size=13),
    ],
)
def test_sources_of_batches(source):
    assert is_batched(source())
    assert_cov(xmsa.moments(source()), X)


@pytest.mark.parametrize("x", [X, X.tolist(), list(X), pd.DataFrame(X), pl.DataFrame(X), torch.tensor(X)])
def test_one_table_is_not_a_source_of_batches(x):
    assert not is_batched(x)
    assert_cov(xmsa.moments(x), X)


def test_chunks_of_a_csv_file_keep_their_names(tmp_path):
    pd.DataFrame(X, columns=list("abc")).to_csv(tmp_path / "x.csv", index=False)
    with pd.read_csv(tmp_path / "x.csv", chunksize=9) as reader:
        result = xmsa.moments(reader)
    assert result.columns == ("a", "b", "c")
    assert_cov(result, X)


def test_record_batches_keep_their_names():
    reader = pa.table({"a": [1.0, 2, 4], "b": [1, 0, 1]}).to_reader(max_chunksize=2)
    assert xmsa.moments(reader).columns == ("a", "b")


def test_later_batches_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_cov(xmsa.moments([frame[:10], frame[10:][["b", "c", "a"]]]), X)
    assert_cov(xmsa.moments([X[:5], frame[5:10], frame[10:][["b", "c", "a"]]]), X)


@pytest.mark.parametrize(
    "form", [np.asarray, list, pd.Series, lambda v: iter(np.split(v, CUTS)), lambda v: np.split(v, CUTS)]
)
def test_responses_and_weights_beside_batches(form):
    assert_cov(joint_moments(np.split(X, CUTS), form(Y), form(WEIGHTS)), np.c_[X, Y], WEIGHTS)


def test_pairs_from_a_loader():
    assert_cov(joint_moments(loader(X, Y)), np.c_[X, Y])


def test_fold_keeps_row_order_and_skips_what_does_not_count(monkeypatch):
    monkeypatch.setattr("xmsa._runtime.thresholds.GATHERED_ENTRIES", (0, 0))
    weights = np.r_[0, np.ones(39)]
    seen = reduce_batches(
        np.split(X, CUTS), lambda b: [(b.first_row, len(b.x))], lambda a, b: a + b, weights=weights
    )
    assert seen == [(1, 8), (9, 21), (30, 10)]


def test_small_batches_are_joined_from_a_shared_buffer(backend, monkeypatch):
    monkeypatch.setattr("xmsa._runtime.thresholds.GATHERED_ENTRIES", (60, 60))
    values = np.arange(150.0).reshape(50, 3)
    buffer = backend.array(values[:5])

    def source():
        for part in np.split(values[:35], 7):
            buffer[...] = backend.array(part)
            yield buffer
        yield backend.array(values[35:])

    seen = reduce_batches(source(), lambda batch: [batch], list.__add__, weights=list(range(1, 51)))
    assert [batch.first_row for batch in seen] == [0, 20, 35]
    assert np.concat([backend.host(batch.x) for batch in seen]).tolist() == values.tolist()
    assert np.concat([backend.host(batch.weights) for batch in seen]).tolist() == list(range(1, 51))


def test_batches_are_released_and_may_share_a_buffer():
    alive = []

    def fresh():
        for part in np.split(X, 8):
            assert sum(reference() is not None for reference in alive) <= 2
            alive.append(weakref.ref(part := part.copy()))
            yield part

    def refilled(buffer=np.empty((1, 3))):  # noqa: B008
        for buffer[0] in X:
            yield buffer

    assert_cov(xmsa.moments(fresh()), X)
    assert_cov(xmsa.moments(refilled()), X)
    np.testing.assert_array_equal(xmsa.scaler(refilled(), "minmax").center, X.min(axis=0))


@pytest.mark.parametrize("batch_bytes", [200, 2**29])
def test_memory_maps(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(thresholds, "MAPPED_BYTES", batch_bytes)
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_cov(joint_moments(mapped, Y, WEIGHTS), np.c_[X, Y], WEIGHTS)
    scores = xmsa.scaler(mapped).transform(mapped)
    assert type(scores) is np.ndarray
    np.testing.assert_allclose(scores, (X - X.mean(axis=0)) / X.std(axis=0, ddof=1), atol=1e-11)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_large_frames_are_converted_in_pieces(monkeypatch, library):
    monkeypatch.setattr(thresholds, "LARGE_FRAME", 100)
    a, b = np.tile(Y, 5), np.arange(200)
    frame = library({"a": a, "b": b})
    assert len(list(frames.in_pieces(frame))) == 16
    assert_cov(xmsa.moments(frame, weights=b % 3), np.c_[a, b], b % 3)
    assert xmsa.scaler(frame, "minmax").columns == ("a", "b")
    with pytest.raises(ValueError, match="row 150, column 'a'"):
        xmsa.moments(library({"a": spoiled(a, 150), "b": b}))
    view = pd.DataFrame(np.c_[a, b])
    assert frames.in_pieces(view) is view


def spoiled(values, row):
    values = values.astype(float)
    values[row, ...] = np.nan
    return values


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xmsa.moments(np.split(spoiled(X, 33), CUTS)), ValueError, "x has NaN .* row 33, column 0"),
        (lambda: xmsa.scaler(np.split(spoiled(X, 33), CUTS), "minmax"), ValueError, "row 33"),
        (lambda: joint_moments(np.split(X, CUTS), spoiled(Y, 12)), ValueError, "y has NaN .* row 12"),
        (lambda: xmsa.moments(np.split(X, CUTS), weights=spoiled(WEIGHTS, 12)), ValueError, "row 12"),
        (lambda: xmsa.moments(iter([])), ValueError, "only once"),
        (lambda: xmsa.moments([X, X[:, :2]]), ValueError, "starts at row 40 .* same columns"),
        (lambda: xmsa.moments([X, torch.tensor(X)]), TypeError, "starts at row 40 is a torch array"),
        (lambda: xmsa.moments(iter(X)), ValueError, "must be 2-D"),
        (lambda: xmsa.moments(loader(Y, Y)), ValueError, "must be 2-D"),
        (lambda: xmsa.moments("data.csv"), TypeError, "must hold real numbers"),
        (lambda: joint_moments(X), TypeError, "y is missing"),
        (lambda: joint_moments([X, X]), TypeError, "y is missing"),
        (lambda: joint_moments([X, X], Y), ValueError, "y ends before x"),
        (lambda: joint_moments([X[:9]], Y), ValueError, "y goes on after the 9 row"),
        (lambda: joint_moments([(X, Y[:9])]), ValueError, "x has 40 row"),
    ],
)
def test_bad_batches(call, error, message):
    with pytest.raises(error, match=message):
        call()
