"""The time loop as a CUDA kernel, with a thread for each lane."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import cuda
from torch import Tensor

_THREADS_IN_A_BLOCK = 64


def run_on_cuda(step: Any, sizes: tuple[int, int], *tensors: Tensor, keep_stores: bool) -> None:
    """Fill the last tensor. Those on the CPU are for numba's simulator of CUDA."""
    out = tensors[-1]
    if not cuda.is_available():
        raise ValueError("numba cannot use this GPU; install numba-cuda, or set device=cpu")
    kernel = _cuda_kernel(step, *sizes, np.float32 if out.dtype == torch.float32 else np.float64)
    blocks = -(-len(out) * out.shape[-1] // _THREADS_IN_A_BLOCK)
    if out.is_cpu:
        return kernel[blocks, _THREADS_IN_A_BLOCK](*(t.numpy() for t in tensors), keep_stores)
    with cuda.gpus[out.device.index]:
        stream = cuda.external_stream(torch.cuda.current_stream(out.device).cuda_stream)
        arrays = (cuda.as_cuda_array(tensor, sync=False) for tensor in tensors)
        kernel[blocks, _THREADS_IN_A_BLOCK, stream](*arrays, keep_stores)


@cache
def _cuda_kernel(step: Any, n_values: int, n_stores: int, dtype: Any) -> Any:
    @cuda.jit
    def kernel(values, stores, weather, sources, out, keep_stores):  # type: ignore[no-untyped-def]
        run, lane = divmod(cuda.grid(1), out.shape[3])
        if run >= out.shape[0]:
            return
        v, s = cuda.local.array(n_values, dtype), cuda.local.array(n_stores, dtype)
        for k in range(n_values):
            v[k] = values[sources[run, 0], lane, k]
        for k in range(n_stores):
            s[k] = stores[sources[run, 1], lane, k]
        for t in range(out.shape[1]):
            w = weather[sources[run, 2], t]
            flow = step(v, s, (w[0], w[1], w[2], w[3], w[4]))[0]
            for k in range(out.shape[2]):
                out[run, t, k, lane] = s[k] if keep_stores else flow

    return kernel
