"""The compiled time loop, for the CPU and for CUDA.

Runs that share their weather lie side by side in *lanes*, such as the members of an ensemble or the
directions of a Jacobian. A CPU takes eight lanes at once in its vector registers, and a GPU gives
each a thread.
"""

import inspect
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba import cuda
from numba.extending import overload, register_jitable
from torch import Tensor

from nfs_torch.hydrology.steps import IN_LOOP, lower

LANES = 8
_THREADS_IN_A_BLOCK = 64
_WORTH_A_THREAD = 2**17  # steps of single lanes

# Counting references to arrays, or checking for division by zero, would stop the vectorising.
_INLINED: Any = {"_nrt": False, "error_model": "numpy", "forceinline": True}
_INLINED["fastmath"] = {"contract", "nsz"}


@overload(lower, jit_options=_INLINED)
def _lower(a, b):  # type: ignore[no-untyped-def]
    return lambda a, b: a if a < b else b


@register_jitable(**_INLINED)
def _step_in_lane(step: Any, work: Any, lane: int, n_values: int, weather: Any) -> Any:
    return step(work[:, lane], work[n_values:, lane], weather)[0]


def run_loop(
    step: Callable[..., Any], values: Tensor, stores: Tensor, weather: Tensor, keep_stores: bool
) -> Tensor:
    """Run a step over time, without a gradient. The leading axes broadcast.

    Args:
        step: Takes the values, the stores, which it changes, and a tuple of the weather. It
            returns a tuple that starts with the flow.
        values: The constants of each lane, ``(*, lanes, values)``.
        stores: Its stores at the start, ``(*, lanes, stores)``.
        weather: The weather, ``(*, steps, 5)``.
        keep_stores: Whether to return the stores after each step, in place of the flow.

    Returns:
        ``(*, steps, 1 or stores, lanes)``.
    """
    parts = values, stores, weather
    batch = torch.broadcast_shapes(*(part.shape[:-2] for part in parts))
    lanes, sizes = values.shape[-2], (values.shape[-1], stores.shape[-1])
    width = sizes[1] if keep_stores else 1
    out = weather.new_empty(batch.numel(), weather.shape[-2], width, lanes)
    sources = torch.stack([_row_numbers(part).expand(batch).flatten() for part in parts], 1)
    flat = (part.detach().to(out).reshape(-1, *part.shape[-2:]).contiguous() for part in parts)
    if out.numel():
        run = run_on_cuda if out.is_cuda else run_on_cpu
        run(step, sizes, *flat, sources.to(out.device), out, keep_stores=keep_stores)
    return out.view(*batch, *out.shape[1:])


def run_on_cpu(step: Any, sizes: tuple[int, int], *tensors: Tensor, keep_stores: bool) -> None:
    """Fill the last tensor, on as many threads as torch uses if the work is large."""
    loop, arrays, out = _cpu_loop(step, *sizes), [t.numpy() for t in tensors], tensors[-1]
    groups = len(out) * -(-out.shape[-1] // LANES)
    worth = groups * LANES * out.shape[1] // _WORTH_A_THREAD
    threads = min(torch.get_num_threads(), groups, worth)
    if threads <= 1:
        return loop(*arrays, keep_stores, LANES, 0, groups)
    shares = pairwise(groups * k // threads for k in range(threads + 1))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda share: loop(*arrays, keep_stores, LANES, *share), shares))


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


def _row_numbers(part: Tensor) -> Tensor:
    return torch.arange(part.shape[:-2].numel()).view(part.shape[:-2])


@cache
def _make_known(function: Callable[..., Any]) -> bytes:
    """Tell numba of a function, and return the source of its file."""
    register_jitable(**_INLINED)(function)
    return Path(inspect.getfile(function)).read_bytes()


@cache
def _cpu_loop(step: Any, n_values: int, n_stores: int) -> Any:
    # numba's cache watches only this file, and the values that the loop closes over.
    version = 1 + zlib.crc32(b"".join(sorted({_make_known(function) for function in IN_LOOP})))
    last = n_values + n_stores

    @numba.njit(cache=True, nogil=True, error_model="numpy")
    def loop(values, stores, weather, sources, out, keep_stores, width, first, stop):  # type: ignore[no-untyped-def]
        assert version
        lanes = out.shape[3]
        groups = -(-lanes // LANES)
        work = np.zeros((last + 1, LANES), out.dtype)  # one array, so nothing overlaps unseen
        for group in range(first, stop):
            run, start = group // groups, group % groups * LANES
            used = min(LANES, lanes - start)
            for lane in range(LANES):
                own = start + min(lane, used - 1)
                for k in range(n_values):
                    work[k, lane] = values[sources[run, 0], own, k]
                for k in range(n_stores):
                    work[n_values + k, lane] = stores[sources[run, 1], own, k]
            record, kept = sources[run, 2], n_values if keep_stores else last
            for t in range(out.shape[1]):
                w = weather[record, t]
                now = w[0], w[1], w[2], w[3], w[4]
                for lane in range(width):  # with a constant, LLVM would unroll and not vectorise
                    work[last, lane] = _step_in_lane(step, work, lane, n_values, now)
                for k in range(out.shape[2]):
                    for lane in range(used):
                        out[run, t, k, start + lane] = work[kept + k, lane]

    return loop


@cache
def _cuda_kernel(step: Any, n_values: int, n_stores: int, dtype: Any) -> Any:
    for function in IN_LOOP:
        _make_known(function)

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
