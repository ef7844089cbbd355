"""A result as a module gives what the result's own method does."""

import io

import numpy as np
import pytest

import xmsa

torch = pytest.importorskip("torch")
Affine = xmsa.nn.Affine

KINDS = ["min", "max", "max", "min", "max", "max"]
INVERTIBLE = {
    "zscore": lambda x, y: xmsa.scaler(x),
    "minmax": lambda x, y: xmsa.scaler(x, "minmax", feature_range=(-1, 2)),
    "efficacy": lambda x, y: xmsa.scaler(x, "efficacy"),
    "pca": lambda x, y: xmsa.pca(x, 3, standardize=True, whiten=True),
    "zca": lambda x, y: xmsa.pca(x, 2, whiten="zca"),
    "wide pca": lambda x, y: xmsa.pca(x[:4]),
}
FITS = INVERTIBLE | {
    "efficacy with kinds": lambda x, y: xmsa.scaler(x, "efficacy", kinds=KINDS),
    "ols": lambda x, y: xmsa.ols(x, y),
    "ols through 0": lambda x, y: xmsa.ols(x, y[:, 0], intercept=False),
    "ridge": lambda x, y: xmsa.ridge(x, y[:, :1], standardize=True),
    "pcr": lambda x, y: xmsa.pcr(x, y, 2),
    "pls": lambda x, y: xmsa.pls(x, y[:, 0], 2),
    "stepwise": lambda x, y: xmsa.stepwise(x, y[:, 0], "bic"),
    "stepwise of nothing": lambda x, y: xmsa.stepwise(x, y[:, 1], "bic"),
    "factor": lambda x, y: xmsa.factor(x, 2),
    "composite": lambda x, y: xmsa.composite(x, 2, kinds=KINDS),
    "composite efficacy": lambda x, y: xmsa.composite(x, method="efficacy", kinds=KINDS, weights="entropy"),
}

pytestmark = pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning")


def data(offset=0, dtype="float64"):
    rng = np.random.default_rng(5)
    x = np.repeat(rng.normal(size=(60, 2)), 3, axis=1) * [1, 2, 1.5, 1, 3, 2] + rng.normal(size=(60, 6))
    y = np.c_[x[:, 1] - x[:, 4], np.zeros(60)] + rng.normal(size=(60, 2))
    return (x + offset).astype(dtype), y.astype(dtype)


def reloaded(module):
    file, fresh = io.BytesIO(), Affine()
    torch.save(module.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file, weights_only=True))
    return fresh


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize(("offset", "dtype", "tolerance"), [(1, "float64", 1e-11), (1e3, "float32", 2e-4)])
def test_a_module_maps_as_its_result_does(name, offset, dtype, tolerance):
    x, y = data(offset, dtype)
    fit = FITS[name](x, y)
    wanted = torch.from_numpy(getattr(fit, "predict" if hasattr(fit, "predict") else "transform")(x))
    for module in (reloaded(Affine(fit)), Affine(fit.to("torch"))):
        out = module(torch.tensor(x).reshape(3, 20, 6)).flatten(0, 1)
        torch.testing.assert_close(out, wanted, rtol=0, atol=tolerance)
        if name in INVERTIBLE:
            rebuilt = torch.from_numpy(fit.inverse_transform(wanted.numpy()))
            torch.testing.assert_close(module.inverse(wanted), rebuilt, rtol=0, atol=tolerance)


def test_other_maps():
    x, y = map(torch.tensor, data(1))
    pls, factors = xmsa.pls(x, y, 2), xmsa.factor(x, 2)
    torch.testing.assert_close(Affine(pls, "transform")(x), pls.transform(x))
    torch.testing.assert_close(Affine(factors, "bartlett")(x), factors.transform(x, "bartlett"))
    torch.testing.assert_close(Affine(xmsa.lstsq(x, y))(x), x @ torch.linalg.lstsq(x, y).solution)


def test_a_formula_takes_its_design():
    x, y = data(9)
    frame = pytest.importorskip("pandas").DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y[:, 0]})
    fit = xmsa.ols("y ~ a * b", data=frame)
    design = torch.tensor(np.c_[x[:, :2], x[:, 0] * x[:, 1]])
    np.testing.assert_allclose(Affine(fit)(design), fit.predict(frame))


def test_a_constant_column_stays_constant():
    x = torch.tensor([[1e9, 1.0], [1e9 + 64, 2.0], [1e9, 4.0]])
    assert not Affine(xmsa.scaler(x))(x)[:, 0].any()


@pytest.mark.parametrize("name", ["minmax", "ols"])
def test_a_module_is_a_constant_in_one_graph(name):
    x, y = (torch.tensor(a, requires_grad=True) for a in data())
    module = Affine(FITS[name](x, y))
    assert not any(buffer.requires_grad for buffer in module.buffers())
    assert torch.autograd.gradcheck(module, x[:2])
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(module, fullgraph=True, backend="eager")(x), module(x))


def test_misuse_is_explained():
    x, y = data()
    with pytest.raises(TypeError, match="Tree, which is no affine map"):
        Affine(xmsa.linkage(x))
    with pytest.raises(ValueError, match="no method 'bartlett'"):
        Affine(xmsa.pca(x), "bartlett")
    for fit in (xmsa.scaler(x, "efficacy", kinds={0: 0.5}), xmsa.composite(x, kinds={0: (0, 1)})):
        with pytest.raises(ValueError, match="best at a value"):
            Affine(fit)
    with pytest.raises(ValueError, match="means are unknown"):
        Affine(xmsa.pca(xmsa.Moments.from_matrix(np.cov(x.T))))
    with pytest.raises(ValueError, match="stack of matrices"):
        Affine(xmsa.lstsq(x.reshape(2, 30, 6), y[:30, 0]))
    with pytest.raises(RuntimeError, match="has no inverse"):
        Affine(xmsa.ols(x, y)).inverse(torch.tensor(y))
    with pytest.raises(RuntimeError, match="Affine is not fitted"):
        Affine()(torch.tensor(x))
