"""The report is one complete page, in either language, whatever the table holds."""

import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from xmsa.cli.demo import TABLE
from xmsa.cli.report import contents as report
from xmsa.cli.report import page


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(re.sub("(?s)<style>.*?</style>", "", Path(path).read_text("utf-8")))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def assert_says(self, *phrases):
        assert [phrase for phrase in phrases if phrase not in self.text] == []


@pytest.fixture
def write(run):
    def call(file, *options):
        result = run("report", file, "-o", "report.html", *options)
        assert result.status == 0, result.err
        return Page("report.html")

    return call


@pytest.fixture
def unillustrated(monkeypatch):
    monkeypatch.setattr(page, "_picture", lambda figure: "data:,")


def csv_of(values):
    return "\n".join(",".join(map(str, row)) for row in [[f"v{j}" for j in range(values.shape[1])], *values])


@pytest.mark.usefixtures("unillustrated")
def test_gj(write, reference):
    write(reference.root / "gj/gj.txt", "-n", 4, "--rank").assert_says(
        *(
            "7.5022",
            "0.3497 z(x1)",
            "8.6043",
            "Nearly collinear",
            "scales differ",
            "k = 2 is suggested",
            "KMO",
        )
    )


def test_users_text_stays_text_and_the_page_stands_alone(write, save):
    hostile = "<script>alert(1)</script>{{7*7}}$a_$"
    text = (
        TABLE.read_text().replace("Alaska", hostile).replace("poverty", "<b>贫困率&").replace("urban", "{x}")
    )
    rows = [
        f"{line},{line.split(',')[1] if i else 'copy'},{5 if i else 'flat'}"
        for i, line in enumerate(text.splitlines())
    ]
    shown = write(save("\n".join(rows), "<i>.csv"), "--target", "murder", "--smaller-is-better", "violent")
    shown.assert_says(
        hostile,
        "z(<b>贫困率&)",
        "z(-violent)",
        "<i>.csv",
        "constant: 'flat'",
        "Exactly collinear: 'violent', 'copy'",
        "Ridge",
    )
    assert not shown.tags & {"script", "i", "link"}
    pictures = [address for address in shown.addresses if not address.startswith("#")]
    assert len(pictures) == 10
    drawn = [
        ElementTree.fromstring(base64.b64decode(address.removeprefix("data:image/svg+xml;base64,")))
        for address in pictures
    ]
    assert "<b>贫困率&" in "".join(drawn[5].itertext())  # The tree of the variables.


def test_chinese(write):
    shown = write(TABLE, "--lang", "zh", "--rank", "--backend", "numpy", "--drop", "white,urban,single")
    shown.assert_says("变量聚类", "样本聚类", "主成分分析", "综合排名", "因子分析", "Alabama")
    assert not re.search(r"\b(the|of is|and|with|rows)\b|--", shown.text)


@pytest.mark.usefixtures("unillustrated")
@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (4, 3), (6, 30), (30, 2), (200, 6)])
def test_any_shape(write, save, shape, lang):
    file = save(csv_of(np.random.default_rng(0).normal(size=shape)))
    for options in ((), ("--target", "v0")):
        assert "nan" not in write(file, "--lang", lang, *options).text.split()


@pytest.mark.usefixtures("unillustrated")
def test_each_omission_has_its_reason(write, save, monkeypatch):
    monkeypatch.setattr(report, "MOST_ROWS", 100)
    file = save(csv_of(np.random.default_rng(0).normal(size=(600, 4))))
    write(file, "--rank").assert_says("below 0.6", "sample of 100 of the 600", "first 500 of 600 rows")
    write(save("1\n.9 1\n.9 -.2 1\n")).assert_says("Cluster 1", "negative eigenvalue")
    write(save("1\n.7 1\n.6 .5 1\n")).assert_says("PC1 =", "Kaiser's rule")


def test_an_exact_fit_is_drawn(write, save):
    write(save("a,y\n" + "1,2\n3,6\n" * 4), "--target", "y").assert_says("R² = 1.0000")
