"""PyTorch modules that are fitted in one pass rather than trained, and whitening within a training step."""

from .._extras import require_extra

with require_extra("torch", "torch"):
    from .._runtime.pytorch import operators as _operators  # noqa: F401 (A saved program may call them.)
    from ._affine import Affine
    from ._modules import PCA, LinearProbe, Standardize, Whiten
    from ._whitening import whiten

__all__ = ["PCA", "Affine", "LinearProbe", "Standardize", "Whiten", "whiten"]
