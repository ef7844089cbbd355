"""Compiles each fused kernel for an H100, as the library's own calls would launch it. Needs no GPU.

``python tests/gpu/compile_kernels.py [FOLDER]`` prints a JSON line for each, and saves its cubin in FOLDER.
"""

import json
import os
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace


def launch_everything(torch):
    import xmsa
    from xmsa._distance.groups import reduce_groups
    from xmsa._distance.measures import Measure, Summand
    from xmsa._distance.pairwise import paired
    from xmsa._distance.search.screen import Query, Screen

    x, index = torch.rand(40, 384, dtype=torch.float64), torch.arange(40)
    few, ones = x[:, :5].contiguous(), torch.ones(40, dtype=torch.float64)
    for metric in ("euclidean", "cityblock", "canberra", "hamming"):
        xmsa.cdist(few.float(), few.float(), metric)
    for metric in ("euclidean", "chebyshev", "jaccard", "gower"):
        xmsa.pdist(few, metric)
    xmsa.pdist(few, "braycurtis", w=ones[:5])
    xmsa.pdist(few, "minkowski", p=3)
    for offsets in (None, x):
        paired(Measure(Summand.SQUARE), x, index, index, offsets=offsets)
    for reduction in ("add", "maximum"):
        reduce_groups(x, x[:, :40], (index, ones), (index, ones), reduction)
    for rows in (x[:, :32], x):
        Screen(rows, 2**19).shortlist(Query(index, index, 16, index, 0 * ones, ones, ones))


def main():
    os.environ["TRITON_INTERPRET"] = "0"
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    from xmsa._arrays import core as arrays
    from xmsa._runtime import triton_launch as launch
    from xmsa._runtime.kernels import kernel_policy

    driver = {"device": lambda: 0, "stream": lambda _: 0, "target": lambda: GPUTarget("cuda", 90, 32)}
    triton.runtime.driver.set_active(SimpleNamespace(**{f"get_current_{k}": v for k, v in driver.items()}))

    def like_cupy(tensor):
        data = SimpleNamespace(ptr=tensor.data_ptr())
        return launch._Pointer(SimpleNamespace(data=data, dtype=tensor.numpy().dtype))

    def compile_only(kernel, grid):
        def call(*arguments, **constants):
            compiled = kernel.warmup(*arguments, grid=grid, **constants)
            pointers = [like_cupy(value) if torch.is_tensor(value) else value for value in arguments]
            assert kernel.warmup(*pointers, grid=grid, **constants) is compiled
            shape = [value for key, value in constants.items() if key.isupper()]
            name = "-".join(map(str, [compiled.name, arguments[0].numpy().dtype, *shape]))
            facts = {"kernel": name, "cubin": len(compiled.asm["cubin"]), "shared": compiled.metadata.shared}
            print(json.dumps(facts | {"tensor cores": "wgmma" in compiled.asm["ptx"]}), flush=True)
            for folder in sys.argv[1:]:
                Path(folder, f"{name}.cubin").write_bytes(compiled.asm["cubin"])

        return call

    triton.JITFunction.__getitem__ = compile_only
    warnings.simplefilter("error")  # As they are when the tests run on a card.
    # Nothing runs, so outputs must start out as valid indices.
    arrays.CPU_DEVICES, launch.runs_on, torch.empty = frozenset(), arrays.is_tensor, torch.zeros
    with kernel_policy("always"):
        launch_everything(torch)


if __name__ == "__main__":
    main()
