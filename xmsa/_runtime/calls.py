"""What surrounds each public call: it runs on the device of its input, and leaves no setting changed."""

import contextvars
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._arrays.core import is_tensor
from .._errors import InputError, MissingValueError
from .._messages import Code
from .devices import restore_device, use_device_of
from .loading import load
from .threads import restore_blas

P = ParamSpec("P")
R = TypeVar("R")

_COMPUTING_SPECIAL_METHODS = ("__add__", "__getstate__")
#: The calls of these modules change an object, or exchange with other ranks.
_UNREPEATABLE = ("xmsa.estimators", "xmsa.distributed")
#: How the paths of the private modules start.
_PRIVATE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_")

_hidden: list[Callable[..., Any]] = []


def _restore_settings(before: contextvars.Context) -> None:
    """An interrupt can land just as a ``with`` block ends, and then the block restores nothing."""
    restore_blas(before)
    restore_device(before)
    np.seterr(**before.run(np.geterr))
    for variable in contextvars.copy_context():
        if variable.name.startswith("xmsa."):  # These belong to one call, and are None outside it.
            variable.set(before.get(variable))


def _naming_the_keyword(error: MissingValueError) -> InputError:
    return InputError(
        error.argument,
        "{cause} Or pass {option}.",
        cause=error.message,
        option=Code("missing", "drop"),
        row=error.row,
        column=error.column,
        matrix=error.matrix,
    )


def _may_hold_tensors(value: Any) -> bool:
    """Whether an argument has tensors, or is a source of batches that may give some. A fit is a constant."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(_may_hold_tensors, value))
    plain = isinstance(value, str | bytes | range) or hasattr(value, "shape")
    return is_tensor(value) or (isinstance(value, Iterable) and not plain)


@functools.cache
def _probe() -> Callable[[], None]:
    """A function that does nothing. Having no ``setup_context``, it is refused within ``torch.func``."""
    function, nothing = sys.modules["torch"].autograd.Function, staticmethod(lambda *_: None)
    # Past that check `apply` goes on to its base class, where making a node would take ten times as long.
    idle = type("Idle", function.__bases__, {"apply": nothing})
    probe: Any = type("Probe", (function, idle), {"forward": nothing})
    return probe.apply


def is_transformed() -> bool:
    """Whether a transform of ``torch.func`` is at work, under which a tensor has no memory to share."""
    try:
        _probe()()
    except RuntimeError:
        return True
    return False


def uncompiled(function: Callable[..., Any], *arguments: Any) -> Any:
    """``function(*arguments)``, hidden from ``torch.compile``, which would mix up tensors and NumPy views.

    Code that the compiler has given up on cannot tell that it is still watching, so this does not ask.
    """
    if "torch._dynamo" not in sys.modules:  # Nothing was compiled, and to import it takes seconds.
        return function(*arguments)
    if not _hidden:
        _hidden.append(sys.modules["torch"].compiler.disable(lambda function, given: function(*given)))
    return _hidden[0](function, arguments)


def tracer() -> str | None:
    """The name of what is recording PyTorch's operations, if anything is."""
    if (torch := sys.modules.get("torch")) is not None and torch.jit.is_tracing():
        return "torch.jit.trace"
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return "make_fx" if proxies is not None and proxies.get_proxy_mode() is not None else None


def refuse_tracing(name: str, *arguments: Any) -> None:
    """A trace would keep what NumPy and the kernels computed, and each choice made from the values."""
    if (recording := tracer()) and _may_hold_tensors(arguments):
        raise RuntimeError(
            f"{recording} cannot record xmsa's {name}: the trace would give wrong numbers for other "
            "inputs. Call it outside the traced code. To trace a fitted map, fit a "
            "module of xmsa.nn first: Standardize, PCA, Whiten, LinearProbe or Affine."
        )


def refuse_transforms(name: str) -> None:
    """They repeat a call, which must then neither change an object nor exchange anything with other ranks."""
    if is_transformed():
        raise RuntimeError(
            f"torch.func cannot transform {name}. Call it outside the transform. Within one, use xmsa's "
            "functions without a group, their results, or a fitted module of xmsa.nn."
        )


def _refuse_export(name: str, *arguments: Any) -> None:
    if _may_hold_tensors(arguments):
        raise RuntimeError(
            f"torch.export cannot record this call of xmsa's {name}. It can record the fitted modules of "
            "xmsa.nn, and cdist, pdist, zscore, minmax, efficacy and nn.whiten of tensors with at least two "
            "dimensions, whose options are tensors or plain Python values."
        )


def _restoring(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        before = contextvars.copy_context()
        try:
            if "cupy" not in sys.modules:
                return function(*args, **kwargs)
            use_device_of((*args, *kwargs.values()))
            result = function(*args, **kwargs)
            restore_device(before)
            return result
        except BaseException as error:
            _restore_settings(before)
            if isinstance(error, MissingValueError) and "missing" in inspect.signature(function).parameters:
                raise _naming_the_keyword(error) from None
            raise

    return call


def guarded(function: Callable[P, R], *, is_property: bool = False) -> Callable[P, R]:
    """`function` as a public call."""
    name = getattr(function, "__qualname__", "call")  # A partial function has none.
    plain = _restoring(function)

    def with_torch(args: Any, kwargs: Any) -> Any:
        if tracer():
            refuse_tracing(name, args, kwargs)
        elif not (args and type(args[0]) is np.ndarray) and is_transformed():
            if kwargs.get("group") is not None:
                refuse_transforms(f"{name} with a group")
            if not function.__module__.startswith(_UNREPEATABLE):
                return load(f"{__package__}.pytorch.transforms").transformed(plain, args, kwargs)
            if _may_hold_tensors((args, kwargs)):
                refuse_transforms(name)
        return plain(*args, **kwargs)

    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        if (torch := sys.modules.get("torch")) is None:
            return plain(*args, **kwargs)
        if torch.compiler.is_dynamo_compiling() or torch.compiler.is_exporting():
            from .pytorch.operators import by_operator  # The compiler can follow no other kind of import.

            if (found := by_operator(name, args, kwargs)) is not None:
                return found
            if torch.compiler.is_exporting():
                _refuse_export(name, args, kwargs)
        elif sys._getframe(1).f_code.co_filename.startswith(_PRIVATE):  # An outer call has seen to the rest.
            return (function if is_property and "cupy" not in sys.modules else plain)(*args, **kwargs)
        try:
            return uncompiled(with_torch, args, kwargs)
        finally:
            pass  # The compiler cannot resume here, so it leaves this frame alone from now on.

    call.__code__ = call.__code__.replace(co_name=name)  # The compiler keeps its verdicts by code object.
    return functools.wraps(plain)(call)


def _guard_members(kind: type) -> None:
    # An estimator takes rows from any device, so its private methods must return to that of its fit.
    unguarded = "_" if hasattr(kind, "__dataclass_fields__") else "__"
    for name, member in list(vars(kind).items()):
        if name.startswith(unguarded) and name not in _COMPUTING_SPECIAL_METHODS:
            continue
        if inspect.isfunction(member):
            setattr(kind, name, guarded(member))
        elif isinstance(member, property) and member.fget is not None:
            setattr(kind, name, member.getter(guarded(member.fget, is_property=True)))
        elif isinstance(member, functools.cached_property):
            member.func = guarded(member.func)
        elif isinstance(member, classmethod):
            setattr(kind, name, classmethod(guarded(member.__func__)))


def guard_exports(module: dict[str, Any]) -> None:
    """Guard the functions in the ``__all__`` of a module's globals, and the members of its classes."""
    classes: set[type] = set()
    for name in module["__all__"]:
        if inspect.isclass(export := module[name]):
            classes.update(kind for kind in export.__mro__ if kind.__module__.startswith("xmsa."))
        else:
            module[name] = guarded(export)
            module[name].__module__ = module["__name__"]  # Where pickle will look for it.
    for kind in classes:
        _guard_members(kind)
