"""Writes api.md from the docstrings. Run it after changing one: python docs/make_api.py"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xmsa

MODULES = [xmsa, xmsa.plot, xmsa.estimators, xmsa.nn, xmsa.distributed]
SECTION = re.compile(r"^([A-Z][a-z A-Z]+)\n-{4,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S[^\n]*)\n?((?:(?: {4}[^\n]*)\n?)*)", re.MULTILINE)


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"]))


def markdown(member: Any) -> Iterator[str]:
    """A NumPy-style docstring, without its examples."""
    prose, *sections = SECTION.split((inspect.getdoc(member) or "").replace("``", "`"))
    yield prose.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Notes":
            yield body.strip()
        elif title != "Examples":
            lines = []
            for head, text in ENTRY.findall(body):
                name, _, kind = head.partition(" : ")
                line = f"- `{name}`" + f" ({kind})" * bool(kind) + f": {' '.join(text.split())}" * bool(text)
                lines.append(textwrap.fill(line, 120, subsequent_indent="  ", break_on_hyphens=False))
            yield f"{title}:\n\n" + "\n".join(lines)


def members(owner: type) -> Iterator[tuple[str, Any]]:
    """The documented methods and properties that we define, but for those that every result has."""
    for name, member in inspect.getmembers_static(owner):
        member = getattr(member, "fget", None) or getattr(member, "__func__", member)
        ours = inspect.isfunction(member) and member.__module__.startswith("xmsa") and member.__doc__
        if ours and not name.startswith("_") and name not in ("to", "summary"):
            yield name, member


def blocks() -> Iterator[str]:
    yield "# API reference"
    yield "Made from the docstrings by `python docs/make_api.py`. `help()` shows them with their examples."
    yield "Every result has `summary()`, which reads well in a terminal and a notebook, and `to`:"
    yield from markdown(xmsa.Tree.to)
    for module in MODULES:
        yield f"## {module.__name__}"
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            member = getattr(module, name)
            called = not inspect.isclass(member) or module is not xmsa
            yield f"### {name}"
            yield from [f"`{name}{signature(member)}`"] if called else []
            yield from markdown(member)
            for attribute, method in members(member) if inspect.isclass(member) else ():
                plain = isinstance(inspect.getattr_static(member, attribute), property)
                arguments = "" if plain else signature(getattr(member, attribute))
                yield f"**`{name}.{attribute}{arguments}`**"
                yield from markdown(method)


def page() -> str:
    return "\n\n".join(block for block in blocks() if block) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
