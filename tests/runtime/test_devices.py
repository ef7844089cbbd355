"""A call runs on the CuPy device of its input, within its limits, and leaves the current device alone."""

import inspect
import pickle
import sys
import typing

import numpy as np
import pytest

import xmsa
from tests.contracts.test_every_call import CALLS, data
from tests.members import offered
from xmsa._arrays.core import is_array, to_host
from xmsa._arrays.indexing import spans
from xmsa._results.base import Result
from xmsa._runtime.memory import free_memory

pytestmark = pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning")


@pytest.fixture
def cupy(stand_in):
    yield (cupy := sys.modules["cupy"])
    assert cupy.cuda.Device().id == 0


def placed(cupy, number, *arrays):
    with cupy.cuda.Device(number):
        return [cupy.asarray(array) for array in arrays]


def assert_same_but_on_the_second(found, expected):
    assert found.keys() == expected.keys()
    for name, value in found.items():
        if is_array(value) and not isinstance(value, np.ndarray):
            assert value.device.id == 1, name
        a, b = (to_host(v) if is_array(v) else v for v in (value, expected[name]))
        np.testing.assert_array_equal(a, b, err_msg=name)


@pytest.mark.parametrize("call", CALLS)
def test_every_function_and_every_member_of_its_result(cupy, call, tmp_path):
    def everything(number):
        x, y = placed(cupy, number, *data())
        result = CALLS[call](x, y)
        if isinstance(result, Result):
            xmsa.save(result, tmp_path / "result")
            texts.append(repr(xmsa.load(tmp_path / "result").to(x)) + result.summary())
        return offered(result, call, x, y)

    texts = []
    assert_same_but_on_the_second(everything(1), everything(0))
    assert len(set(texts)) <= 1


def test_summaries_are_added_and_made_from_a_matrix(cupy):
    x, matrix = placed(cupy, 1, data()[0], np.eye(2))
    total = sum([xmsa.moments(x[:20]), xmsa.moments(x[20:])])
    np.testing.assert_allclose(total.cov.get(), np.cov(data()[0].T))
    assert total.cov.device.id == xmsa.Moments.from_matrix(m=matrix, n=9).corr.device.id == 1


def test_two_devices_in_one_call_are_refused(cupy):
    (x,), (y,) = placed(cupy, 1, data()[0]), placed(cupy, 0, data()[0])
    for call in (lambda: xmsa.cdist(x, y), lambda: xmsa.pca(x).transform(y), lambda: xmsa.moments([x, y])):
        with pytest.raises(ValueError, match=r"on device <CUDA Device 0>, but .* <CUDA Device 1>"):
            call()


def test_batches_bring_their_device_and_their_source_keeps_its_own(cupy):
    x, y = data()
    pairs, current = [placed(cupy, 1, x[rows], y[rows]) for rows in spans(42, 14)], []

    def plain():
        for pair in pairs:
            current.append(cupy.cuda.Device().id)
            yield pair

    def switching():
        with cupy.cuda.Device(1):
            yield from pairs

    for source in (plain, switching, lambda: pairs):
        for fit in (xmsa.ols, lambda batches: xmsa.pcr(batches, None, "cv", folds=3)):
            assert fit(source()).coef.device.id == 1
        np.testing.assert_allclose(xmsa.pca(source()).eigenvalues.get(), xmsa.pca(x).eigenvalues)
    assert set(current) == {0}


def test_dask_blocks(cupy):
    da = pytest.importorskip("dask.array")
    (x,) = placed(cupy, 1, data()[0])
    with x.device:
        lazy = da.from_array(x, chunks=(14, 6), asarray=False, name="rows", meta=x[:0])
    fit = xmsa.pca(lazy)
    assert fit.components.device.id == 1
    block = fit.transform(lazy).to_delayed()[0, 0].compute()
    np.testing.assert_allclose(block.get(), xmsa.pca(data()[0]).transform(data()[0][:14]), atol=1e-12)


def test_every_estimator(cupy):
    pytest.importorskip("sklearn")

    def everything(name, number, rows_on):
        x, y = placed(cupy, number, *data())
        new_x, new_y = placed(cupy, rows_on, *data())
        estimator = getattr(xmsa.estimators, name)(**{"n_components": 2} if name in counted else {})
        estimator.fit(x, y)
        if hasattr(estimator, "partial_fit"):
            estimator.partial_fit(x, y)
        pickle.dumps(estimator)
        found = {a: getattr(estimator, a, None) for a in dir(estimator) if a[-1] == "_" and a[0] != "_"}
        for method in ("transform", "predict", "score_samples"):
            if hasattr(estimator, method):
                result = getattr(estimator, method)(new_x)
                assert result.device.id == rows_on
                found[method] = result.get()
        if hasattr(estimator, "score"):
            found["score"] = estimator.score(new_x, new_y)
        return {key: value for key, value in found.items() if not isinstance(value, Result)}

    counted = ("PCA", "PCR", "FactorAnalysis")
    for name in xmsa.estimators.__all__:
        for rows_on in (0, 1):
            assert_same_but_on_the_second(everything(name, 1, rows_on), everything(name, 0, 0))


def test_every_plot(cupy):
    plots = pytest.importorskip("tests.plot.test_common")
    assert plots.PLOTS.keys() == set(xmsa.plot.__all__)
    for draw in plots.PLOTS.values():
        drawn = [draw(*placed(cupy, number, plots.X, plots.Y), ax=plots.new_axes()) for number in (0, 1)]
        np.testing.assert_array_equal(*map(plots.numbers_in, drawn))


def test_the_pool_s_limit_is_that_of_the_array_s_device(cupy):
    (x,), pool = placed(cupy, 1, np.ones((9000, 1))), cupy.get_default_memory_pool()
    with x.device:
        pool.set_limit(pool.used_bytes() + 10**8)
    assert free_memory(x) == 10**8
    assert free_memory(cupy.ones(1)) > 10**9
    with pytest.raises(MemoryError, match=r"needs 3\d\d MB, but .* MB is free"):
        xmsa.pdist(x)


def test_an_old_cupy_is_refused(cupy, monkeypatch):
    x = cupy.ones((2, 2))
    monkeypatch.setattr(cupy, "__version__", "13.6.0")
    for call in (lambda: xmsa.linkage(x), lambda: xmsa.moments([[1], [2]]).to("cupy")):
        with pytest.raises(RuntimeError, match=r"CuPy 14 or later is needed, but this is 13\.6\.0"):
            call()


def test_the_wrapper_does_not_show():
    assert pickle.loads(pickle.dumps(xmsa.pca)) is xmsa.pca
    assert "n_components" in inspect.signature(xmsa.pca).parameters
    assert "n_components" in xmsa.pca.__doc__
    assert typing.get_origin(typing.get_type_hints(xmsa.pca)["return"]) is xmsa.PCA
    with pytest.warns(xmsa.StatisticalWarning) as caught:
        xmsa.ols([[1, 2], [2, 4], [3, 6], [5, 10]], [1, 3, 2, 5])
    assert caught[0].filename == __file__
