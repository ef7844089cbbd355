"""Packages that a machine with a card may lack. Only the tests that use one then skip, not their file."""

import importlib


class _Absent:
    def __init__(self, error):
        self._error = error

    def __getattr__(self, name):
        if name.startswith("_"):  # pytest probes all that a test module holds.
            raise AttributeError(name)
        return self

    def __call__(self, *_, **__):
        raise self._error


def optional(name):
    """The module of this name, or else an object whose every function raises `ModuleNotFoundError`."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        return _Absent(error)
