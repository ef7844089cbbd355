"""The catalogue has every phrase that a user can be shown, with the same fields, and nothing else."""

import ast
import functools
import re
import string
import tomllib
from pathlib import Path

import xmsa

PACKAGE = Path(xmsa.__file__).parent
CHINESE = tomllib.loads((PACKAGE / "zh.toml").read_text("utf-8"))
TREES = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}
#: The functions that take a template, and its position among their arguments.
FUNCTIONS = dict.fromkeys(("say", "Message", "warn", "StatisticalWarning", "DataError"), 0)
FUNCTIONS |= {"InputError": 1, "InputTypeError": 1, "check_size": 2}
FUNCTIONS |= dict.fromkeys(("notes.add", "notes.about", "data.notes.add", "data.notes.about"), 0)
FUNCTIONS |= dict.fromkeys(("section.text", "section.remark", "section.caution"), 0)
FUNCTIONS |= {"panel.say": 0, "panel.note": 0, "panel.count_along_x": 0, "panel.name": 1}


def bindings(assignment):
    target, value = assignment.targets[0], assignment.value
    if isinstance(target, ast.Tuple):
        return zip(target.elts, value.elts, strict=True) if isinstance(value, ast.Tuple) else ()
    return [(target, value)]


def sources(node, scopes):
    """The literals that an expression can stand for, by way of conditions, names and tables."""
    if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp):
        return [node]
    parts = []
    if isinstance(node, ast.IfExp):
        parts = [node.body, node.orelse]
    elif isinstance(node, ast.Dict):
        parts = node.values
    elif isinstance(node, ast.Tuple):
        parts = node.elts
    elif isinstance(node, ast.Subscript):
        parts = [node.value]
    elif isinstance(node, ast.Name):
        statements = [*ast.walk(scopes[-1]), *scopes[0].body]
        assignments = (found for found in statements if isinstance(found, ast.Assign))
        pairs = (pair for found in assignments for pair in bindings(found) if node not in ast.walk(found))
        parts = [value for name, value in pairs if ast.unparse(name) == node.id]
    return [literal for part in parts for literal in sources(part, scopes)]


@functools.cache
def templates():
    """Each template's file, the call that takes it, and the template as a node."""
    found = []
    for file, tree in TREES.items():
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
                position = FUNCTIONS.get(ast.unparse(call.func))
                if position is not None and position < len(call.args):
                    found += [(file, call, node) for node in sources(call.args[position], (tree, function))]
    return found


def needs_translation(call, template):
    """All words do, except those of an `InputError` that advises no option, which may be for Python alone."""
    is_error = ast.unparse(call.func).startswith("Input")
    has_advice = any(ast.unparse(keyword.value).startswith("Code(") for keyword in call.keywords)
    is_words = isinstance(template, str) and re.search("[a-zA-Z]", re.sub("{.*?}", "", template))
    return is_words and (has_advice or not is_error)


def fields(template):
    return {tuple(field) for _, *field in string.Formatter().parse(template) if field[0] is not None}


def test_every_phrase_is_translated():
    literals = [
        (file, call, node.value) for file, call, node in templates() if isinstance(node, ast.Constant)
    ]
    needed = {(file, text) for file, call, text in literals if needs_translation(call, text)}
    assert len(needed) > 300
    assert sorted(entry for entry in needed if entry[1] not in CHINESE) == []


def test_a_translation_has_the_fields_of_its_template():
    assert [english for english, chinese in CHINESE.items() if fields(english) != fields(chinese)] == []


def test_no_entry_is_unused():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    assert set(CHINESE) - {node.value for node in nodes if isinstance(node, ast.Constant)} == set()


def test_no_template_with_values_and_no_warning_is_put_together():
    """Such text could not be looked up, and a user's braces in it would be taken for fields."""
    may_be_finished_text = ("InputError", "InputTypeError", "Message")
    assembled = {
        (file, node.lineno)
        for file, call, node in templates()
        if not isinstance(node, ast.Constant)
        and (call.keywords or ast.unparse(call.func) not in may_be_finished_text)
    }
    assert sorted(assembled) == []
