"""Composites of efficacy scores, net weights, new rows and data frames."""

import numpy as np
import pytest

import xmsa
from tests.optional import optional

pd = optional("pandas")
stats = optional("scipy.stats")

KINDS = ["max", "min", 5, (4, 6)]


def table(n=20, seed=0):
    rng = np.random.default_rng(seed)
    return np.float32(5 + [1, -1, 1, 1] * rng.normal(size=(n, 1)) + rng.normal(size=(n, 4))).astype(float)


def oriented(x):
    return np.c_[x[:, 0], -x[:, 1], -abs(x[:, 2] - 5), -np.maximum(abs(x[:, 3] - 5) - 1, 0)]


def marks(x, rows):
    best = np.r_[oriented(x).max(axis=0)[:2], 0, 0]
    worst = oriented(x).min(axis=0)
    return 60 + 40 * (oriented(rows) - worst) / (best - worst)


@pytest.mark.parametrize("weights", [None, "equal", "entropy", [2, 0, 1, 5]])
def test_weighted_means(backend, weights):
    x, new = table(), table(5, 1)
    scores = marks(x, x)
    entropy = 1 - stats.entropy(scores - scores.min(axis=0), base=len(x))
    sizes = entropy if weights == "entropy" else np.array(weights if isinstance(weights, list) else [1] * 4)
    shares = sizes / sizes.sum()
    result = xmsa.composite(backend.array(x), method="efficacy", kinds=KINDS, weights=weights)
    backend.assert_close(result.net_weights, shares)
    backend.assert_close(result.scores, scores @ shares)
    backend.assert_close(result.transform(backend.array(new)), marks(x, new) @ shares)
    np.testing.assert_array_equal(backend.host(result.order), np.argsort(-scores @ shares))


def test_a_constant_column_has_no_entropy_weight(backend):
    x = np.c_[[1, 2, 4], [7, 7, 7], [5, 5, 5]]
    result = xmsa.composite(backend.array(x), method="efficacy", kinds={2: 5}, weights="entropy")
    backend.assert_close(result.weights, [1, 0, 0])
    with pytest.raises(xmsa.InputError, match="Every column of x is constant"):
        xmsa.composite(backend.array(x[:, 1:]), method="efficacy", weights="entropy")


def test_bounds_ties_and_names():
    frame = pd.DataFrame({"pay": [10, 20, 0], "rent": [4, 8, 8]}, index=["a", "b", "c"])
    result = xmsa.composite(
        frame,
        method="efficacy",
        weights={"rent": 1, "pay": 1},
        satisfactory={"pay": 20, "rent": 0},
        unacceptable={"pay": 0, "rent": 8},
    )
    assert result.to_frame().to_dict("index") == {
        "a": {"Rank": 1, "Score": 80},
        "b": {"Rank": 1, "Score": 80},
        "c": {"Rank": 3, "Score": 60},
    }
    assert result.summary().tables[-1].to_frame()["Net weight"].to_dict() == {"pay": 0.5, "rent": 0.5}
    assert result.transform(frame[["rent", "pay"]]).tolist() == [80, 80, 60]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "critic"}, "Unknown weights 'critic'"),
        ({"weights": [1, 2]}, "2 entries for 4"),
        ({"weights": [1, -1, 1, 1]}, "-1 for column 1"),
        ({"weights": [1, 1, np.nan, 1]}, "nan for column 2"),
        ({"weights": {0: 1}}, "None for column 1"),
        ({"weights": [0] * 4}, "all zero"),
        ({"bootstrap": 10}, "bootstrap has no meaning with method='efficacy'"),
        ({"n_components": 2}, "n_components has no meaning"),
        ({"method": "pca", "weights": "entropy"}, "weights has no meaning with method='pca'"),
        ({"method": "topsis"}, "Unknown method"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(xmsa.InputError, match=message):
        xmsa.composite(table(), **{"method": "efficacy"} | options)


@pytest.mark.filterwarnings("ignore:The sign of")
def test_net_weights_give_the_scores_of_any_rows(backend):
    x, new = table(), table(5, 1)
    result = xmsa.composite(backend.array(x), 3, kinds=KINDS)
    net, fitted = backend.host(result.net_weights), oriented(x)
    for scores, rows in ((result.scores, x), (result.transform(backend.array(new)), new)):
        z = (oriented(rows) - fitted.mean(axis=0)) / fitted.std(axis=0, ddof=1)
        backend.assert_close(scores, z @ net, atol=backend.pick(1e-12, 1e-5))


def test_an_old_file_scores_no_rows(request):
    result = xmsa.load(request.path.parents[1] / "saved" / "v2" / "Composite.npz")
    with pytest.raises(xmsa.InputError, match="did not keep the kinds"):
        result.transform(np.ones((2, 5)))


def test_gradients():
    torch = pytest.importorskip("torch")
    x = torch.tensor(table(6), requires_grad=True)
    weights = torch.tensor([1.0, 2, 3, 4], dtype=x.dtype, requires_grad=True)

    def scores(x, weights="entropy"):
        return xmsa.composite(x, method="efficacy", kinds=["max", "min"] * 2, weights=weights).scores

    assert torch.autograd.gradcheck(scores, x, fast_mode=True)
    assert torch.autograd.gradcheck(scores, (x, weights), fast_mode=True)


def test_the_frame_of_a_pca_holds_its_loadings():
    x = table()
    fit = xmsa.pca(pd.DataFrame(x, columns=list("abcd")), 2)
    frame = fit.to_frame()
    assert (list(frame.index), list(frame)) == (list("abcd"), ["PC1", "PC2", "Communality"])
    np.testing.assert_allclose(frame.iloc[:, :2], np.corrcoef(x.T, fit.transform(x).T)[:4, 4:])
