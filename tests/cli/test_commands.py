"""The commands give the reference results, and treat files, streams and errors with care."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster import hierarchy

from xmsa.cli.demo import TABLE
from xmsa.cli.report import analyses

ROOT = Path(__file__).resolve().parents[2]
STATES = np.loadtxt(TABLE, delimiter=",", skiprows=1, usecols=range(1, 8))


@pytest.fixture(params=["numpy", "torch"])
def on(request):
    pytest.importorskip(request.param)
    return "--json", "--backend", request.param


def in_new_process(*arguments, **settings):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, check=False, **settings)


def test_gj(run, reference, on):
    file, published = reference.root / "gj/gj.txt", reference.expected("gj")["published"]
    assert run("pca", file, *on).facts["eigenvalues"][:6] == pytest.approx(published["eigenvalues"], abs=1e-4)
    ranked = run("rank", file, "--components", 4, *on).facts
    assert ranked["scores"] == pytest.approx(published["composite_score"], abs=1e-4)
    assert ranked["ranks"] == published["rank"]
    groups = run("cluster", file, "--variables", "-k", 6, *on).facts["groups"]
    assert groups == [[f"x{j}" for j in group] for group in published["r_type_groups_k6"]]
    for k in (3, 4, 5):
        groups = run("cluster", file, "--columns", "1,2,7-10", "-k", k, *on).facts["groups"]
        assert groups == published["q_type_groups"][str(k)]


@pytest.mark.parametrize("name", ["ch.txt", "ch_ragged.txt"])
@pytest.mark.parametrize("options", [(), ("--matrix", "--variables")])
def test_ch(run, reference, on, name, options):
    file, expected = reference.root / "ch" / name, reference.expected("ch")["published"]["groups_k2"]
    groups = run("cluster", file, *options, "--method", "complete", "-k", 2, *on).facts["groups"]
    assert groups == [[f"x{j}" for j in group] for group in expected]
    assert "smoothed" in run("pca", file, *options[:1]).err
    run("rank", file, *options[:1]).assert_refused("needs the rows")


def test_regressions(run, reference, on):
    file, published = reference.root / "hald/sn.txt", reference.expected("hald")["published"]
    assert run("regress", file, "--target", 5, *on).facts["params"] == pytest.approx(
        published["ols_coef"], abs=1e-4
    )
    fit = run("regress", file, "--target", 5, "--method", "pcr", "-n", 3, *on).facts
    assert fit["params"] == pytest.approx(published["pcr3_coef"], abs=1e-4)
    expected = reference.expected("boston")["document_experiment"]
    fit = run("regress", reference.root / "boston/housing.data", "--target", 14, "--train", 400, *on).facts
    assert fit["relative_l1_error"] == pytest.approx(expected["relative_l1_error"], rel=1e-8)
    assert fit["predicted"][400:] == pytest.approx(expected["test_predictions"], rel=1e-8)


def test_factors_of_a_matrix(run, reference, on):
    file = reference.root / "harman74/harman74_cor.csv"
    fit = run("factor", file, "-n", 4, "--method", "ml", "--observations", 145, *on).facts
    expected = reference.expected("harman74")["converged"]["ml"]
    assert fit["uniquenesses"] == pytest.approx(expected["uniquenesses"], abs=1e-6)
    assert fit["columns"][0] == "VisualPerception"


@pytest.mark.parametrize(
    ("options", "scaled", "settings"),
    [
        ("--method ward", STATES / STATES.std(axis=0, ddof=1), {"method": "ward"}),
        ("--scale none --metric cityblock", STATES, {"method": "average", "metric": "cityblock"}),
        (
            "--scale minmax --metric minkowski --power inf",
            STATES / np.ptp(STATES, axis=0),
            {"method": "average", "metric": "chebyshev"},
        ),
        ("--variables --signed", STATES.T, {"method": "average", "metric": "correlation"}),
    ],
)
def test_cluster_options(run, on, options, scaled, settings):
    facts = run("cluster", TABLE, *options.split(), *on).facts
    assert facts["heights"] == pytest.approx(hierarchy.linkage(scaled, **settings)[:, 2])
    assert facts["k"] == facts["ks"][np.argmax(facts["silhouette"])] == len(facts["groups"])


def test_distances_in_a_file(run, save):
    file = save(",a,b,c\na,0,2,6\nb,2,0,5\nc,6,5,0\n")
    assert run("cluster", file, "--metric", "precomputed", "--json").facts["heights"] == [2, 5.5]
    run("cluster", file).assert_refused("--metric precomputed")


def test_ridge_is_standardised(run, on):
    x, y = STATES[:, 1:] - STATES[:, 1:].mean(axis=0), STATES[:, 0]
    expected = np.linalg.solve(x.T @ x + 3 * np.diag(x.var(axis=0)), x.T @ y)
    fit = run("regress", TABLE, "--target", "violent", "--method", "ridge", "--alpha", 3, *on).facts
    assert fit["coef"] == pytest.approx(expected)


def test_smaller_is_better(run, save, on):
    file = save("name,quality,price\na,7,30\nb,9,20\nc,4,60\nd,6,45\n")
    for column in ("price", 3):
        assert run("rank", file, "--smaller-is-better", column, *on).facts["ranking"] == list("badc")
    run("rank", file, "--smaller-is-better", "name").assert_refused("not analysed")


@pytest.mark.parametrize(
    "command",
    [
        "cluster",
        "cluster --variables",
        "pca",
        "rank --bootstrap 20",
        "factor -n 2 --rotation promax",
        "regress --target y",
        "regress --target y --method pcr",
        "regress --target y --method ridge",
    ],
)
@pytest.mark.parametrize("n", [5, 80])
def test_awkward_data_gives_text_json_and_csv(run, save, command, n):
    x = np.random.default_rng(1).integers(100, size=(n, 6))
    rows = [",".join(map(str, [f"r{i}", *row, 7, row[0] + row[1]])) for i, row in enumerate(x)]
    file = save("Score,a,b,c,d,e,y,flat,sum of two\n" + "\n".join(rows))
    shown = run(*command.split(), file, "-o", "out.csv")
    assert shown.status == 0, shown.err
    assert "'flat'" in shown.err
    assert all(line.startswith("Note: ") for line in shown.err.splitlines())
    assert len(Path("out.csv").read_text("utf-8").splitlines()) == 1 + (7 if "--variables" in command else n)
    facts = run(*command.split(), file, "--json", "-o", "out.json").facts
    assert facts["rows"] == n
    assert json.loads(Path("out.json").read_text("utf-8")) == facts


def test_library_warnings_name_columns_and_options(run, save, on):
    result = run("regress", save("a,b,y\n1,2,1\n2,4,5\n3,6,4\n4,8,9\n"), "--target", "y", *on)
    assert "'b'" in result.err
    assert "--method ridge" in result.err
    assert result.facts["stderr"][2] is None


def test_choices_that_the_data_do_not_support_say_so(run, save):
    generator = np.random.default_rng(3)

    def saved(values):
        return save("\n".join(",".join(map(str, row)) for row in values))

    noise = saved(generator.normal(size=(60, 5)))
    for arguments in (["pca", "-n", "parallel"], ["rank", "-n", "parallel"], ["factor"]):
        assert "none passes the rule" in run(*arguments, noise).out
    assert "may not predict the target" in run("regress", noise, "--target", 5, "--method", "pcr").err
    many = saved(np.repeat(100 * np.eye(14), 3, axis=0) + generator.normal(size=(42, 14)))
    assert "may lie beyond. Pass -k." in run("cluster", many).err
    aliased = save("a,b,y\n1,2,1\n2,4,5\n3,6,4\n4,8,9\n5,10,9\n6,1,3\n")
    assert "Row(s) 6 of the table cannot" in run("regress", aliased, "--target", "y", "--train", 4).err


def test_written_labels_stay_text(run, save):
    labels = ["=1+1", "@x", "-a", "007", "1-2", '北京, "甲"\n乙', "plain"]
    with save("").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["+name", "a", "b"], *([label, i * i, -i] for i, label in enumerate(labels))]
        )
    assert run("pca", "table.csv", "--json", "-o", "out.csv").facts["labels"] == labels
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        written, scores, *_ = zip(*csv.reader(file), strict=True)
    assert list(written) == ["'+name", *("'" + label for label in labels[:5]), *labels[5:]]
    assert min(map(float, scores[1:])) < 0


CHANGED = "TRUE|false|Jan-5|5-Jan|Mar 3|SEPT2|MARCH1|DEC1|October 2020|1/2/2020|2020-01-05|12:30"
CHANGED += "|3 PM|1,000|1.10|5%|$5|(1)|1 1/2|#N/A|#DIV/0!|1E5|2310009E13|123456789012|1月5日|２０|'t Zand"
KEPT = "2020|17|0|May|True North|Site 1|Q1|2020Q1|T1|E5|Fiat 128|#1 shop|NA|1班|Marche 2"


@pytest.mark.parametrize("heading", ["name", "*", "^a.*$", "TRUE"])
def test_labels_that_a_spreadsheet_would_convert_get_an_apostrophe(run, save, heading):
    changed, kept = CHANGED.split("|"), KEPT.split("|")
    rows = [f'"{label}",{i * i % 7},{i % 5}' for i, label in enumerate(changed + kept)]
    result = run("rank", save("\n".join([f"{heading},a,b", *rows])), "--label", 1, "-o", "out.csv")
    assert result.status == 0, result.err
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        first, *written = (row[0] for row in csv.reader(file))
    assert first == heading.replace("TRUE", "'TRUE")
    assert sorted(written) == sorted([*("'" + label for label in changed), *kept])


@pytest.mark.parametrize("metric", ["jaccard", "braycurtis", "canberra", "hamming"])
def test_metrics_of_counts_and_presence_see_the_values_as_they_are(run, save, on, metric):
    counts = np.random.default_rng(0).poisson(2, size=(7, 40)) * np.arange(1, 41)
    file = save("\n".join(",".join(map(str, row)) for row in counts))
    expected = hierarchy.linkage(counts > 0 if metric == "jaccard" else counts, "single", metric)[:, 2]
    facts = run("cluster", file, "--method", "single", "--metric", metric, *on).facts
    assert facts["heights"] == pytest.approx(expected)
    if metric != "hamming":
        run("cluster", file, "--metric", metric, "--scale", "zscore").assert_refused(metric, "--scale")


@pytest.mark.parametrize("command", ["pca", "rank", "cluster", "report -o a.html"])
@pytest.mark.parametrize("columns", ["grade,years,pay", "1-3"])
def test_a_category_that_was_asked_for_is_refused(run, save, command, columns):
    file = save("grade,years,pay\nlow,1,50\nlow,4,48\nmid,12,91\nmid,16,88\ntop,21,130\ntop,26,126\n")
    run(*command.split(), file, "--columns", columns).assert_refused("'grade'", "text", "--label")


def test_other_columns_that_were_asked_for_are_used_or_refused(run, save):
    file = save("name,a,flat,blank,y\np,1,7,,3\nq,4,7,,1\nr,2,7,,8\ns,9,7,,4\n")
    run("regress", file, "--target", "y", "--columns", "a,flat").assert_refused("'flat' is constant")
    run("pca", file, "--columns", "a,blank,y").assert_refused("'blank' is empty")
    run("report", file, "-o", "a.html", "--target", "y", "--smaller-is-better", "y").assert_refused("'y'")
    facts = run("regress", file, "--target", "y", "--columns", "name,2-4", "--json").facts
    assert (facts["columns"], facts["labels"]) == (["a"], list("pqrs"))


def test_labels_cannot_move_the_cursor(run, save):
    result = run("rank", save("n\x1b[2J,a,b\nx\x1b[31m,1,2\nx\x1b[31m,2,5\nz,4,7\n"))
    assert result.status == 0
    assert "\x1b" not in result.out + result.err


@pytest.mark.parametrize("command", ["pca", "report"])
def test_the_input_is_never_overwritten(run, save, command):
    file = save(TABLE.read_bytes())
    ending = ".html" if command == "report" else ".csv"
    os.symlink(file, "soft" + ending)
    os.link(file, "hard" + ending)
    for name in (file.name, "soft" + ending, "hard" + ending):
        run(command, file, "-o", name).assert_refused("never overwritten")
    assert file.read_bytes() == TABLE.read_bytes()


def test_a_failed_run_leaves_no_file_and_keeps_the_old_one(run, save, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    old = save("old", "out.csv")
    run("pca", TABLE, "-n", 99, "-o", old).assert_refused("--components")
    monkeypatch.setattr(os, "fsync", full)
    run("pca", TABLE, "-o", old).assert_refused("out.csv: No space")
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "old")


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ("cluster -k 99", "-k must"),
        ("cluster -k 0", "-k"),
        ("cluster --method wrad", "ward"),
        ("cluster --method ward --metric cosine", "not --metric cosine"),
        ("cluster --variables --metric euclidean", "--metric"),
        ("cluster --signed", "--variables"),
        ("pca --matrix", "as many rows"),
        ("pca --observations 9", "--matrix"),
        ("pca -n 1.5", "share"),
        ("pca --device cuda", "--backend torch"),
        ("pca --encoding rot13", "unknown"),
        ("pca -o out.txt", ".xlsx"),
        ("pca -o absent/out.csv", "does not exist"),
        ("pca --drop 2-", "No column"),
        ("factor -n 6", "too many"),
        ("regress", "--target"),
        ("regress --target state", "text"),
        ("regress --formula murder~povrty", "no column 'povrty'"),
        ("regress --formula murder~poverty --target murder", "--target"),
        ("regress --formula murder+violent~poverty", "one column"),
        ("regress --formula murder~poverty --drop poverty", "--drop"),
        ("regress --formula poverty", "y ~ a"),
        ("regress --target murder --missing pairwise", "as drop"),
        ("regress --target murder --method ridge --errors HC3", "--method ols"),
        ("regress --target murder --method pls -n 0.9", "a count"),
        ("pca --missing pairwise --drop-missing", "--drop-missing"),
        ("rank --best urban", "COLUMN=VALUE"),
        ("rank --best urban=high", "'high'"),
        ("rank --best urban=70:50", "lower end"),
        ("rank --best urban=50 --smaller-is-better urban", "'urban'"),
        ("rank --weights urban=1", "'murder'"),
        ("rank --weights violent-urban=0", "all 0"),
        ("rank --weights entropy --score pca", "--score efficacy"),
        ("rank --weights entropy --bootstrap 9", "--score pca"),
        ("rank --by urban --bootstrap 9", "without --by"),
        ("cluster --metric gower --scale zscore", "gower"),
        ("cluster --metric dice --scale zscore", "no meaning"),
        ("report -o a.html --sections pca,rows,trees", "'trees'"),
        ("report -o a.html --sections pca --linkage ward", "--sections"),
        ("report -o a.html --sections regression", "--target"),
        ("regress --target murder --train 51", "--train"),
        ("regress --target murder --alpha 1", "--method ridge"),
    ],
)
def test_bad_options(run, arguments, mention):
    run(*arguments.split(), TABLE).assert_refused(mention)


def test_unknown_device(run):
    pytest.importorskip("torch")
    run("pca", TABLE, "--backend", "torch", "--device", "abacus").assert_refused("--device")


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize("command", ["pca", "regress --target murder"])
def test_a_device_that_is_not_the_current_one(run, command):
    arguments = [*command.split(), TABLE, "--json"]
    key = "eigenvalues" if command == "pca" else "predicted"
    found = run(*arguments, "--backend", "cupy", "--device", "cuda:1").facts[key]
    assert found == pytest.approx(run(*arguments).facts[key])
    run(*arguments, "--backend", "cupy", "--device", "cuda:7").assert_refused("--device")


def test_demo(run):
    result = run("demo")
    assert (result.status, result.err) == (0, "")
    for part in (
        "Public domain",
        "z-scores",
        "Clusters of variables",
        "Clusters of rows",
        "Ranking",
        "Least squares",
    ):
        assert part in result.out


def test_ctrl_c_ends_quietly(run, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(analyses, "analyse", interrupted)
    result = run("pca", TABLE, "-o", "out.csv")
    assert (result.status, result.out, result.err.strip(), os.listdir()) == (130, "", "", [])


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = in_new_process("-m", "xmsa", "rank", TABLE, "--label", "state", "-n", 1, stdout=writer)
    os.close(writer)
    assert result.stderr == ""


@pytest.mark.parametrize("module", ["click", "polars", "matplotlib"])
def test_a_missing_extra_is_named(module, tmp_path):
    script = f"import sys; sys.modules[{module!r}] = None; from xmsa.cli import main; main()"
    result = in_new_process("-c", script, "report", TABLE, "-o", tmp_path / "a.html")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert 'pip install ".[cli]"' in result.stderr


def test_help_loads_nothing_heavy():
    result = in_new_process("-X", "importtime", "-m", "xmsa", "--help", stdout=subprocess.PIPE)
    loaded = {line.rpartition("| ")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"polars", "matplotlib", "scipy", "numba", "jinja2"}
    assert all(
        name in result.stdout for name in ("cluster", "pca", "rank", "factor", "regress", "report", "demo")
    )
