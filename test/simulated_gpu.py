"""A pytest plugin that puts a strict imitation of a GPU into its process: pytest -p simulated_gpu test/test_gpu.py

Tensors say that they are on cuda:0, and compute on the CPU. As on a real one, they do not mix with the host's, half
precision is rounded, and a graph replays the same operations on the same memory and refuses to record what waits for
the device. A failed capture leaves behind what it does in torch 2.6. It knows nothing of CUDA's own kernels, of the
order of work on streams, or of speed.
"""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten, GPU = torch.ops.aten, torch.device("cuda", 0)
INDEXING = {aten.index, aten.index_put, aten.index_put_}
WAITING = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
# Their compositions depend on the device.
WHOLE = {aten.scaled_dot_product_attention, aten.conv2d, aten.batch_norm, aten.one_hot, aten.cdist, aten.matmul}
WHOLE |= {aten.softmax, aten.log_softmax}
PRODUCTS = {aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten.matmul, aten.conv2d, aten.scaled_dot_product_attention}


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        tensor = cls._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=GPU
        )
        tensor.inner = inner
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return dispatch(operation, arguments, options or {})

    def new_tensor(self, values):
        return torch.tensor(values, dtype=self.dtype).to(GPU)

    def tolist(self):
        return self.cpu().tolist()


class Graph:
    recording = None
    # What a capture sets, and only a capture that ends well resets.
    stream, pools, generator_is_capturing = None, frozenset(), False

    def __init__(self):
        self.steps = []

    def replay(self):
        if Graph.generator_is_capturing:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly")
        for operation, arguments, options, outputs in self.steps:
            results = compute(operation, arguments, options)
            for output, result in zip(tree_leaves(outputs), tree_leaves(results), strict=True):
                if output is not None and output.data_ptr() != result.data_ptr():
                    output.copy_(result)


@contextmanager
def record(graph, pool, stream, **_):
    if Graph.pools:
        raise RuntimeError("captures_underway.empty() INTERNAL ASSERT FAILED")
    before, Graph.stream = Graph.stream, stream
    Graph.recording, Graph.pools, Graph.generator_is_capturing = graph, {pool}, True
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError("CUDA error: operation failed due to a previous error during capture") from error
    finally:
        Graph.recording = None
    Graph.stream, Graph.pools, Graph.generator_is_capturing = before, set(), False


@contextmanager
def on_stream(stream):
    before, Graph.stream = Graph.stream, stream
    try:
        yield
    finally:
        Graph.stream = before


def compute(operation, arguments, options):
    if operation.overloadpacket not in PRODUCTS or arguments[0].dtype != torch.half:
        return operation(*arguments, **options)
    # A GPU sums in float32, and so a CPU is fast enough.
    assert all(x.dtype in (torch.half, torch.bool) for x in arguments if torch.is_tensor(x)), f"{operation} mixes types"
    widened = tree_map_only(torch.Tensor, lambda x: x.float() if x.dtype == torch.half else x, (arguments, options))
    return operation(*widened[0], **widened[1]).half()


def dispatch(operation, arguments, options):
    leaves, kind = tree_leaves((arguments, options)), operation.overloadpacket
    there = [x for x in leaves if isinstance(x, OnGpu)]
    named = [x.type for x in leaves if isinstance(x, torch.device)]
    if not there and "cuda" not in named:
        return operation(*arguments, **options)
    if kind not in WHOLE:
        with Device():
            if (result := operation.decompose(*arguments, **options)) is not NotImplemented:
                return result
    hosts = [x for x in leaves if type(x) in (torch.Tensor, torch.nn.Parameter)]
    copies, stays = kind in (aten._to_copy, aten.copy_), "cpu" not in named
    if not copies and any(x.ndim for x in hosts) and not (kind in INDEXING and isinstance(arguments[0], OnGpu)):
        raise RuntimeError(f"{operation} got tensors on two devices")
    if Graph.recording:
        masked = kind in INDEXING and any(x is not None and x.dtype == torch.bool for x in arguments[1])
        waits = masked if kind in INDEXING else WAITING & set(operation.tags) and kind is not aten.one_hot
        if waits or not stays or (hosts and (copies or kind in INDEXING)):
            raise RuntimeError(f"{operation} waits for the device, or copies from the host, in a graph")

    def on_host(x):
        return x.inner if isinstance(x, OnGpu) else torch.device("cpu") if isinstance(x, torch.device) else x

    inner = tree_map(on_host, (arguments, options))
    outputs = compute(operation, *inner)
    if Graph.recording and torch.is_tensor(tree_leaves(outputs)[0]):
        Graph.recording.steps.append((operation, *inner, outputs))
    if operation._schema.is_mutable:
        return options.get("out", arguments[0])
    with torch.inference_mode(there[0].is_inference() if operation.is_view else torch.is_inference_mode_enabled()):
        return tree_map_only(torch.Tensor, OnGpu, outputs) if stays else outputs


class Device(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return dispatch(operation, arguments, options or {})


def pytest_configure():
    # Torch selects a device before each operation. For cuda, lend it the CPU's way of doing so, which does nothing.
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    guards = (ctypes.c_void_p * 2).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    guards[1] = guards[0]
    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    pretended = {"is_available": True, "device_count": 1, "current_device": 0, "_lazy_init": None, "synchronize": None}
    pretended |= {"device": nullcontext(), "current_stream": Mock()}
    pretended |= {"graph_pool_handle": (0, 1), "get_device_name": "a simulated GPU"}
    vars(torch.cuda).update({name: lambda *_, value=value: value for name, value in pretended.items()})
    vars(torch.cuda).update(CUDAGraph=Graph, graph=record, Stream=Mock, is_current_stream_capturing=lambda: False)
    torch.cuda.stream = on_stream
    torch._C._cuda_endAllocateToPool = lambda _, pool: Graph.pools.remove(pool)
    torch._C._cuda_releasePool = lambda *_: None


def pytest_collection_finish():
    gc.freeze()  # each start on a GPU collects garbage, which need not go through all that has been imported


@pytest.fixture(autouse=True)
def simulated(monkeypatch):
    threads = partial(ThreadPoolExecutor, initializer=lambda: Device().__enter__())  # a mode is its thread's own
    for module in ("segmentation.tabletop.graph", "appearance.embeddings"):
        monkeypatch.setattr(f"position3d_ros.{module}.ThreadPoolExecutor", threads)
    monkeypatch.setattr("position3d_ros.nn.cuda_graphs._failures", [])
    with Device():
        yield
