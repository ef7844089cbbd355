"""Every example in the README and the manual runs, and prints what it says."""

import doctest
import inspect
import re
from pathlib import Path
from types import FunctionType

import pytest

import xmsa

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(pycon|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for language, source in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(source, page.name, "exec"), names)
        else:
            example = doctest.DocTestParser().get_doctest(source, names, page.name, None, 0)
            assert runner.run(example, clear_globs=False).failed == 0
            names = example.globs


def public_members():
    for module in (xmsa, xmsa.plot, xmsa.estimators, xmsa.nn, xmsa.distributed):
        for name in module.__all__:
            yield name, (export := getattr(module, name))
            owners = export.__mro__ if inspect.isclass(export) else ()
            for owner in [owner for owner in owners if owner.__module__.startswith("xmsa")]:
                for key, member in vars(owner).items():
                    if not key.startswith("_") and isinstance(member, property | FunctionType | classmethod):
                        yield f"{name}.{key}", getattr(export, key)


def test_every_public_name_has_a_docstring():
    assert [name for name, member in public_members() if not inspect.getdoc(member)] == []


def test_every_method_gives_its_formula_and_a_reference():
    plumbing = {"kernel_policy", "load", "save", "scaler", "squareform", "warm_up"}
    functions = [getattr(xmsa, name) for name in sorted({*xmsa.__all__} - plumbing) if name.islower()]
    lacking = [f.__name__ for f in functions if "$" not in f.__doc__ or "References" not in f.__doc__]
    assert lacking == []


def test_the_links_of_the_readme_lead_somewhere():
    """The build of the manual checks its own."""
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#\s]+)#?([^)\s]*)\)", (ROOT / "README.md").read_text("utf-8")
    ):
        assert (ROOT / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
