"""Packages that a machine with a card may lack. Only the tests that use one then skip, not their file."""

import importlib


class _Absent:
    def __init__(self, error):
        self._error = error

    def __getattr__(self, name):
        # pytest probes all that a test module holds.
        raise AttributeError(name) if name.startswith("_") else self._error


def optional(name):
    """The module of this name, or else an object that raises `ModuleNotFoundError` when it is used."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        return _Absent(error)
