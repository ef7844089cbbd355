"""Triton kernels for CUDA tensors and CuPy arrays, reached only through `dispatch.fused`.

Each fuses a leaf primitive whose portable definition is bound by memory traffic, and is tested against it.
"""
