"""This module replays functions as CUDA graphs, since launching thousands of tiny kernels costs more than they do."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from threading import Lock
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from cachetools import LRUCache
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.errors import first_line

Output = TypeVar("Output")
_log = logging.getLogger(__name__)
_failures: list[str] = []  # of captures; after one, torch cannot be relied on to record or replay any graph


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Any


class CudaGraph(Generic[Output]):
    """Wraps a function of tensors, in any tuples and lists, for inference. On a CPU it is simply called.

    On a GPU, its kernels are recorded once the same shapes come a second time, and from then on launched as one.
    So it must not wait for the device, copy from the host, or depend on anything that changes but its arguments.
    Once a recording has failed, every such function in the process is only called.
    """

    def __init__(self, function: Callable[..., Output], most: int = 16) -> None:
        self.function = function
        self.recordings: LRUCache[tuple, _Capture | None] = LRUCache(most)
        self._lock = Lock()  # a recording has one set of inputs

    @torch.inference_mode()
    def __call__(self, *arguments: Any) -> Output:
        first = arguments[0]
        while not isinstance(first, Tensor):
            first = first[0]
        if not first.is_cuda or _failures:
            return self.function(*arguments)
        tensors = _tensors(arguments)
        shapes = tuple((tensor.shape, tensor.dtype) for tensor in tensors)
        if shapes not in self.recordings:
            self.recordings[shapes] = None
            return self.function(*arguments)
        with self._lock, torch.cuda.device(first.device):
            recording = self.recordings[shapes] = self.recordings[shapes] or self._record(arguments, first.device)
            if recording is None:
                return self.function(*arguments)
            for slot, tensor in zip(recording.inputs, tensors, strict=True):
                slot.copy_(tensor)
            recording.graph.replay()
            return _copied(recording.output)  # the next replay overwrites it

    def _record(self, arguments: tuple, device: torch.device) -> _Capture | None:
        arguments, stream = _copied(arguments), _side_stream(device)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # libraries set themselves up for each stream, which cannot be recorded
            self.function(*arguments)
        torch.cuda.current_stream().wait_stream(stream)
        try:
            graph, output = _capture(partial(self.function, *arguments), device)
        except RuntimeError as error:
            cause = first_line(error.__context__ or error)  # ending a broken capture raises an error of its own
            _failures.append(f"{device} runs eagerly, which is slower, since a CUDA graph's capture failed: {cause}")
            _log.warning(_failures[-1])
            # Older torch refuses to draw random numbers on the device until some capture has ended well.
            with suppress(RuntimeError):
                _capture(partial(torch.zeros, 1, device=device), device)
            return None
        return _Capture(graph, _tensors(arguments), output)


def capture_failure() -> str:
    """A sentence on why this process no longer uses CUDA graphs. It is empty while it does."""
    return _failures[0] if _failures else ""


def _capture(function: Callable[[], Output], device: torch.device) -> tuple[torch.cuda.CUDAGraph, Output]:
    """If a capture fails, torch stays on its stream, and older torch keeps allocating from its pool. Undo both."""
    graph, pool, stream = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle(), _side_stream(device)
    try:
        with (
            torch.cuda.stream(stream),
            torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"),
        ):
            return graph, function()
    except RuntimeError:
        # Ending the pool raises an error if torch has done so itself, and then it is torch's to release, too.
        with suppress(RuntimeError, AttributeError):
            end = getattr(torch._C, "_cuda_endAllocateCurrentStreamToPool", None) or torch._C._cuda_endAllocateToPool
            end(device.index, pool)
            torch._C._cuda_releasePool(device.index, pool)
        raise


def padded(values: Tensor, step: int, *dimensions: int) -> Tensor:
    """On a GPU, pad those dimensions with zeros to a multiple of `step`, so that few shapes are ever captured."""
    if not values.is_cuda:
        return values
    extra = [-size % step * (dimension in dimensions) for dimension, size in enumerate(values.shape)]
    return F.pad(values, [side for size in reversed(extra) for side in (0, size)])


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device=device)


def _tensors(collection: Any) -> list[Tensor]:
    found: list[Tensor] = []
    apply_to_collection(collection, Tensor, found.append)
    return found


def _copied(collection: Any) -> Any:
    """An expanded tensor's copy has memory of its own for each element."""
    return apply_to_collection(collection, Tensor, lambda tensor: tensor.clone(memory_format=torch.contiguous_format))
