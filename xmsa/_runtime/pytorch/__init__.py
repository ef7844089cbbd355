"""Public calls under ``torch.func``, ``torch.compile`` and ``torch.export``. Imported once one is at work.

A call reads its values to choose a route, and works on them in NumPy, so none of these can follow it. Each
sees one step instead, within which the call gets plain tensors and plain autograd gives its derivatives.
"""
