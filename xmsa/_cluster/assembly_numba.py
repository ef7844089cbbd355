"""The numbering of merges, compiled."""

from .._runtime.jit import kernel
from .assembly import _number

number = kernel(_number)
