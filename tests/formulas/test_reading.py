"""Formulas, categories and named columns: what is read, what is refused, and what is saved."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import xmsa
from tests.formulas.tables import LIBRARIES, dummies, pa, payroll, pd, pl
from xmsa._input.formulas.factors import Factor

pytest.importorskip("formulaic")


def by_hand(frame):
    return np.c_[np.ones(len(frame)), dummies(frame.grade, "b", "c"), frame.years]


def solved(frame):
    return np.linalg.lstsq(by_hand(frame), frame.pay)[0]


@pytest.mark.parametrize("library", LIBRARIES)
def test_text_gets_treatment_coding(library):
    frame = payroll()
    table = LIBRARIES[library]({name: frame[name].tolist() for name in ("grade", "pay", "years")})
    fit = xmsa.ols(table, "pay")
    assert (fit.columns, fit.terms) == (("grade[T.b]", "grade[T.c]", "years"), ("grade", "years"))
    assert fit.responses == ("pay",)
    np.testing.assert_allclose(fit.params, solved(frame))
    np.testing.assert_allclose(fit.diagnostics(table).fitted, by_hand(frame) @ solved(frame))
    assert xmsa.ols(table, ["pay"]).params.shape == (4, 1)
    assert xmsa.ols(table, "pay", intercept=False).columns[:3] == ("grade[a]", "grade[b]", "grade[c]")


def test_categories_need_no_extra():
    program = """
import sys, pandas, xmsa
sys.modules["formulaic"] = None
frame = pandas.DataFrame({"g": list("abab"), "y": [1.0, 2, 3, 6]})
assert abs(xmsa.ols(frame, "y").predict(frame)[1] - 4) < 1e-9
try:
    xmsa.ols("y ~ g", data=frame)
except ModuleNotFoundError as error:
    print(error)
"""
    assert "[formula]" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_named_columns_of_a_numeric_frame():
    frame = payroll()[["years", "pay", "w", "size"]]
    fit = xmsa.ols(frame, "pay", weights="w")
    apart = xmsa.ols(frame[["years", "size"]], frame.pay, weights=frame.w)
    assert (fit.columns, fit.responses) == (("years", "size"), ("pay",))
    np.testing.assert_array_equal(fit.params, apart.params)
    expected = apart.robust(frame, frame.pay, weights=frame.w).stderr
    np.testing.assert_allclose(fit.robust(frame, weights="w").stderr, expected)
    np.testing.assert_allclose(xmsa.ols([frame[:9], frame[9:]], "pay", weights="w").params, apart.params)


def test_declared_levels_keep_their_order():
    frame, order = payroll(), ["c", "unused", "a", "b"]
    ordered = frame.assign(grade=pd.Categorical(frame.grade, order))
    for table in (ordered, pa.table(ordered), payroll("polars").cast({"grade": pl.Enum(order)})):
        fit = xmsa.ols("pay ~ grade + years", data=table)
        assert fit.columns == ("grade[T.a]", "grade[T.b]", "years")
        np.testing.assert_allclose(fit.predict(frame), fit.predict(table))
        np.testing.assert_allclose(fit.predict(table), by_hand(frame) @ solved(frame))
    assert (
        xmsa.ols("pay ~ grade", payroll("polars").cast({"grade": pl.Categorical})).columns[0] == "grade[T.b]"
    )
    bins = xmsa.ols("pay ~ band", data=frame.assign(band=pd.cut(frame.years, [0, 9, 30])))
    assert bins.columns == ("band[T.(9, 30]]",)


@pytest.mark.parametrize(
    "formula",
    [
        "pay ~ grade:site + years",
        "pay ~ 0 + grade:site:C(firm > 7)",
        "pay ~ grade / years + site:size",
        "pay ~ grade:years + grade:site",
        "pay ~ (grade + site + years) ** 3",
        "pay ~ C(grade, contr.treatment('b')) * center(size) + C(site, contr.helmert) - 1",
        "pay ~ C(grade, contr.poly) + cr(years, df=3, constraints='center') + {size / 10}",
        "pay + np.sqrt(size) ~ np.maximum(years - 10, 0) + C(firm) + I(site == 'north')",
    ],
)
def test_the_design_spans_what_formulaic_s_does(formula):
    frame = payroll()
    y, x = (np.asarray(part, float) for part in sys.modules["formulaic"].model_matrix(formula, frame))
    fit = xmsa.ols(formula, data=frame)
    assert fit.rank == x.shape[1]
    expected = x @ np.linalg.lstsq(x, y)[0]
    for model in (fit, pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(model.predict(frame[5:8]).reshape(3, -1), expected[5:8])


def test_odd_names_and_the_dot():
    frame = payroll()[["grade", "years", "pay", "w"]].rename(
        columns={"years": "years.in job", "grade": "等级"}
    )
    plain = xmsa.ols("pay ~ .", data=frame, weights="w")
    assert plain.terms == ("等级", "years.in job")
    quoted = xmsa.ols("pay ~ C(`等级`) + I(`years.in job` + 0 * Q('years.in job'))", data=frame, weights="w")
    np.testing.assert_allclose(quoted.params, plain.params)


@pytest.mark.parametrize("response", ["net.pay", "center(net.pay)", "log(net.pay)", "I(Q('net.pay') / 2)"])
def test_the_dot_never_holds_the_response(response):
    frame = payroll()[["years", "pay"]].rename(columns={"pay": "net.pay"})
    assert xmsa.ols(f"{response} ~ .", data=frame).columns == ("years",)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_series_of_text_is_one_factor(library):
    frame = payroll(library)
    means = payroll().groupby("grade").pay.transform("mean")
    np.testing.assert_allclose(xmsa.ols(frame["grade"], frame["pay"]).predict(frame["grade"]), means)


def test_booleans_with_gaps():
    frame = payroll()
    frame["member"] = frame.union.map({"yes": True, "no": False})
    fits = [xmsa.ols(f"pay ~ {column}", data=frame, missing="drop") for column in ("member", "factor(union)")]
    np.testing.assert_allclose(fits[0].params, fits[1].params)


def test_truths_add_up_and_functions_cannot_write_to_the_data():
    frame = payroll()
    fit = xmsa.ols("pay ~ I((years > 10) + (years > 20))", data=frame)
    np.testing.assert_allclose(
        fit.coef, np.polyfit(np.digitize(frame.years, [10, 20], True), frame.pay, 1)[0]
    )
    with pytest.raises(xmsa.InputError, match="log takes 1 argument"):
        xmsa.ols("pay ~ log(size, years)", data=frame)
    assert frame.equals(payroll())


def test_one_row_and_a_design_are_predicted():
    frame = payroll()
    fit = xmsa.ols("pay ~ grade + years", data=frame)
    expected = by_hand(frame) @ solved(frame)
    np.testing.assert_allclose(fit.predict(frame.iloc[4]), expected[4:5])
    np.testing.assert_allclose(fit.predict(by_hand(frame)[:, 1:]), expected)


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_unseen_level_is_named(library):
    fit = xmsa.ols("pay ~ grade + years", data=payroll())
    with pytest.raises(xmsa.InputError, match="'grade' has the level 'z' in row 1") as error:
        fit.predict(LIBRARIES[library]({"grade": ["a", "z"], "years": [1.0, 2.0]}))
    assert (error.value.row, error.value.column) == (1, "grade")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("pay ~ one + years", "'one' has only the level 'x'"),
        ("pay ~ rank", "no column 'rank'"),
        ("pay ~ log(rank)", "no column 'rank'"),
        ("pay ~ log(years - 5)", r"'log\(years - 5\)' is nan in row"),
        ("pay ~ undefined(years)", "calls undefined"),
        ("pay ~ bonus", "row 2, column 'bonus'.*missing='drop'"),
        ("pay ~ written", "numbers as text"),
        ("pay ~ name", "other text in every row"),
        ("grade ~ years", "'grade' holds text"),
        ("pay ~ log(grade)", "cannot be computed"),
        ("pay ~ I(years - np.mean(years))", "depends on the other rows"),
        ("pay ~ I(years[0])", "cannot hold"),
        ("pay ~ C(grade, contr.treatment('z'))", "do not fit its levels"),
        ("pay ~ C(grade, levels=['a', 'b'])", "the level 'c'"),
        ("pay ~ years +", "cannot be read"),
        ("pay ~ pay + years", "both sides"),
        ("pay ~ 0", "no predictors"),
        ("pay ~ I(poly(years, 1) * size)", "several columns"),
        ("years + size", "must have the form"),
        ("pay ~ years | firm", "must have the form"),
    ],
)
def test_bad_formulas(formula, message):
    frame = payroll()
    frame = frame.assign(one="x", written=frame.years.astype(str), name=[f"n{i}" for i in range(len(frame))])
    with pytest.raises((xmsa.InputError, xmsa.InputTypeError), match=message):
        xmsa.ols(formula, data=frame)


def test_arguments_that_do_not_go_together():
    frame = payroll()
    for call, message in [
        (lambda: xmsa.ols("pay ~ years"), "data=frame"),
        (lambda: xmsa.ols("pay ~ years", frame.pay, data=frame), "no y"),
        (lambda: xmsa.ols("pay ~ years", data=np.eye(3)), "must be a pandas"),
        (lambda: xmsa.ols(frame, "pay", data=frame), "goes with a formula"),
        (lambda: xmsa.ols(np.eye(3), "pay"), "names a column"),
    ]:
        with pytest.raises(xmsa.InputTypeError, match=message):
            call()
    with pytest.raises(xmsa.InputError, match="another order"):
        xmsa.ols(frame[["grade", "years"]], frame.pay[::-1])


def test_batches_are_coded_alike():
    frame = payroll()
    frame["grade"] = frame.grade.astype("category")
    parts = [frame[:0], frame[:1], frame[1:30], frame[30:]]
    x = [part[["grade", "years"]] for part in parts]
    for fit in (
        xmsa.ols("pay ~ grade + years", data=iter(parts)),
        xmsa.ols([part[["grade", "years", "pay"]] for part in parts], "pay"),
        xmsa.ols(iter(x), frame.pay.to_numpy()),
        xmsa.ols(zip(x, (part.pay for part in parts), strict=True)),
    ):
        np.testing.assert_allclose(fit.params, solved(frame))
    options = {"weights": "w", "missing": "drop"}
    formula = "pay ~ grade * bonus + C(union, levels=['no', 'yes'])"
    whole = xmsa.ols(formula, data=frame[2:], **options)
    streamed = xmsa.ols(formula, data=(frame[i : i + 1] for i in range(2, len(frame))), **options)
    np.testing.assert_allclose(streamed.params, whole.params)
    assert streamed.dropped.tolist() == whole.dropped.tolist() == [0, 14, 37, 69]


def test_batches_refuse_what_needs_all_rows():
    frame = payroll().sort_values("grade")
    parts = [frame[:40], frame[40:]]
    with pytest.raises(xmsa.InputError, match=r"level 'c'.*declare all the levels"):
        xmsa.ols("pay ~ grade", data=parts)
    with pytest.raises(xmsa.InputError, match="must see all rows"):
        xmsa.ols("pay ~ center(years)", data=parts)


def test_a_dask_frame():
    frame = payroll()[["grade", "years", "pay"]]
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    for fit in (xmsa.ols("pay ~ grade + years", data=lazy), xmsa.ols(lazy[["grade", "years"]], lazy.pay)):
        np.testing.assert_allclose(fit.predict(lazy).compute(), by_hand(frame) @ solved(frame))


def test_the_callers_constants_are_saved_but_not_its_functions(tmp_path):
    frame, knots = payroll(), [10, 20]  # noqa: F841 (The formula names it.)

    def halved(values):
        return values / 2

    fit = xmsa.ols("pay ~ bs(years, knots=knots) + poly(size, 2) + scale(w)", data=frame)
    xmsa.save(fit, tmp_path / "fit")
    np.testing.assert_allclose(xmsa.load(tmp_path / "fit").predict(frame[:3]), fit.predict(frame)[:3])
    own = xmsa.ols("pay ~ grade + halved(years)", data=frame)
    np.testing.assert_allclose(own.predict(frame[:3]), by_hand(frame)[:3] @ solved(frame))
    with pytest.raises(xmsa.InputError, match="cannot be saved: its formula calls halved"):
        xmsa.save(own, tmp_path / "own")
    assert not (tmp_path / "own").exists()


@pytest.mark.parametrize(
    "expression",
    [
        "open('mark', 'w')",
        "np.save('mark', size)",
        "size.tofile('mark')",
        "log(size, where=open('mark', 'w'))",
        "__import__('pathlib').Path('mark').touch()",
        "(lambda: open('mark', 'w'))()",
        "[open('mark', 'w') for _ in size]",
        "f\"{open('mark', 'w')}\"",
        "center(size, _state=size)",
        "size.__class__",
    ],
)
def test_a_tampered_file_runs_no_code(tmp_path, monkeypatch, expression):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(xmsa.InputError, match="damaged"):
        tampered("fit.npz", expression=expression)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.npz"]


def tampered(path, terms=None, **changes):
    """A fit of ``pay ~ log(size)``, loaded from a file with these changes to its factor."""
    xmsa.save(xmsa.ols("pay ~ log(size)", data=payroll()), path)
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["xmsa_header"].tobytes())
    coding = header["result"]["fields"]["coding"]["fields"]
    coding["factors"][0] = Factor(*coding["factors"][0])._replace(**changes)
    coding["terms"] = terms or coding["terms"]
    np.savez(path, **arrays | {"xmsa_header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return xmsa.load(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"expression": "maximum(" + "size, " * 200 + ")"},
        {"expression": "-" * 9000 + "size"},
        {"columns": ["a", "b"], "terms": [[[0], [[[0, True]] * 30]]]},
        {"terms": [[[0], [[[0, True]] * 1000]]]},
        {"levels": [1, 2], "contrasts": [[[0, 1], [2, 3]]]},
    ],
)
def test_a_tampered_file_cannot_ask_for_a_huge_design(tmp_path, changes):
    with pytest.raises(xmsa.InputError, match="damaged"):
        tampered(tmp_path / "fit.npz", **changes)


@pytest.mark.parametrize(
    ("expression", "state"),
    [
        ("power(99999999999999999999, 99999999999999999999) * size", {}),
        ("where(size > 0, 'a', 'b') * 99999999999999", {}),
        ("I(size, 'U999999999')", {}),
        ("log(size, dtype='V999999999')", {}),
        ("[[size]] * size", {}),
        ("size * k", {"k": [[1], [2]]}),
        ("poly(size, 999999999, raw=True)", {}),
        ("poly(size, 2)", {}),
        ("poly(size, 1) * size", {}),
        ("bs(size, df=999999999)", {}),
        ("bs(size, 4, None, -999999999)", {}),
        ("cr(size, 3)", {"cr(size, 3)": {"knots": list(range(2000))}}),
        ("center(size)", {"center(size)": {"center": [[1], [2]]}}),
    ],
)
def test_a_tampered_expression_is_refused_before_it_grows(tmp_path, expression, state):
    fit = tampered(tmp_path / "fit.npz", expression=expression, state=json.dumps(state))
    with pytest.raises(xmsa.InputError, match=r"cannot be computed|is inf|other columns"):
        fit.predict(payroll())


@pytest.mark.parametrize(
    "term",
    [
        "cr(years, df=3, constraints='center')",
        "cc(years, df=3, constraints='center')",
        "standardize(years) + round(size, -1) + clip(w, a_max=1)",
        "I(grade in kinds) + where(site == 'north', years, 0)",
        "C(years > 10) + C(where(size > 50, 'large', 'small'))",
    ],
)
def test_a_loaded_formula_codes_one_row_as_it_did_all(tmp_path, term):
    frame, kinds = payroll(), ["a", "c"]  # noqa: F841 (The formula names it.)
    fit = xmsa.ols(f"pay ~ {term}", data=frame)
    xmsa.save(fit, tmp_path / "fit")
    np.testing.assert_allclose(xmsa.load(tmp_path / "fit").predict(frame[3:4]), fit.predict(frame)[3:4])


@pytest.mark.parametrize("kind", ["residuals", "observed", "qq", "leverage"])
def test_plots_take_the_frame(kind):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    frame = payroll()
    frame.loc[2, ["grade", "bonus", "pay"]] = "only here", 0.0, np.nan
    fit = xmsa.ols("log(pay) ~ grade + bonus", data=frame, weights="w", missing="drop")
    ax = xmsa.plot.diagnostics(fit, frame, kind=kind, ax=figure.subplots())
    assert len(ax.collections[0].get_offsets()) == 70
