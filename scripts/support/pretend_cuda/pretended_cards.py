"""Tensors that hold real values in the CPU's memory, say that they are on a card, and keep CUDA's rules.

This reaches the lines that only CUDA runs. It shows nothing of cuDNN, of races between streams, or of speed.

A card is `good`; `old` (no kernels for it); `broken` (its convolutions fail); `wrong` (its large convolutions are
slightly off); `cramped` (a network has workspace for only one image); or `fatal` (it kills the process).
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

_MAY_MIX_DEVICES = {"copy_", "to", "__getitem__", "__setitem__", "_has_compatible_shallow_copy_type"}
_state = SimpleNamespace(conditions=[], log="", card=0, logged=set())
_thread = threading.local()


def _log(event: str) -> None:
    if (line := f"{os.getpid()} {event}\n") not in _state.logged:
        _state.logged.add(line)
        with Path(_state.log).open("a") as file:
            file.write(line)


def _current() -> int:
    return getattr(_thread, "card", 0)


def _set_device(device: Any) -> None:
    """As in CUDA, this makes a context on that card."""
    _thread.card = device if isinstance(device, int) else torch.device(device).index
    _log(f"context cuda:{_thread.card}")


def _convolve(images: torch.Tensor, kernels: torch.Tensor, *rest: Any, **options: Any) -> torch.Tensor:
    condition, large = _state.conditions[_state.card], images.shape[-1] > 64
    if condition == "old":
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    if condition == "broken" or (condition == "cramped" and len(kernels) > 16 and len(images) > 1):
        raise RuntimeError("GET was unable to find an engine to execute this computation")
    if condition == "fatal" and large:
        os.kill(os.getpid(), signal.SIGKILL)
    _log(f"convolution {images.dtype}" + (" TF32" if torch.backends.cudnn.allow_tf32 else ""))
    with torch._C.DisableTorchFunctionSubclass():
        # A CPU takes minutes over half precision, so only the results are rounded to it.
        rest = tuple(value.float() if isinstance(value, torch.Tensor) else value for value in rest)
        result = torch.conv2d(images.float(), kernels.float(), *rest, **options).to(images.dtype)
        return (result * 1.02 if condition == "wrong" and large else result).as_subclass(OnCard)


class OnCard(torch.Tensor):
    is_cuda, is_cpu = True, False

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", _state.card)

    def cpu(self) -> torch.Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            return self.clone().as_subclass(torch.Tensor)

    def numpy(self) -> None:
        raise TypeError(f"can't convert {self.device} device type tensor to numpy")

    def __array__(self, *_: Any, **__: Any) -> None:
        self.numpy()

    def record_stream(self, stream: Any) -> None:
        _log("record_stream")

    def __deepcopy__(self, memo: dict) -> torch.Tensor:
        twin = self.detach().clone()
        return torch.nn.Parameter(twin, requires_grad=False) if isinstance(self, torch.nn.Parameter) else twin

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        on_cpu = (
            one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor) and not isinstance(one, cls)
        )
        if name not in _MAY_MIX_DEVICES and any(one.ndim for one in on_cpu):
            raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda and cpu")
        return (
            _convolve(*args, **kwargs)
            if name == "conv2d"
            else super().__torch_function__(function, types, args, kwargs)
        )


def _is_card(device: Any) -> bool:
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


def _moved(tensor: torch.Tensor, device: Any) -> torch.Tensor:
    _state.card = torch.device(device).index
    _log(f"context cuda:{_state.card}")
    return tensor.as_subclass(OnCard)


def _on_any_device(factory: Callable) -> Callable:
    def make(*args: Any, pin_memory: bool = False, device: Any = None, **options: Any) -> torch.Tensor:
        if pin_memory:
            _log("pinned")
            _log(f"context cuda:{_current()}")
        if _is_card(device):
            return _moved(factory(*args, **options), device)
        return factory(*args, **options, **({} if device is None else {"device": device}))

    return make


def _to(tensor: torch.Tensor, *args: Any, _real: Callable = torch.Tensor.to, **options: Any) -> torch.Tensor:
    if args and isinstance(args[0], OnCard):
        return _moved(_real(tensor, args[0].dtype), args[0].device)
    if args and _is_card(args[0]):
        return _moved(_real(tensor, "cpu", *args[1:], **options).clone(), args[0])
    return _real(tensor, *args, **options)


class _Stream:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def wait_stream(self, other: "_Stream") -> None:
        _log("wait_stream")

    def synchronize(self) -> None:
        _log("synchronize")


@contextlib.contextmanager
def _on_stream(stream: _Stream) -> Iterator[None]:
    """Torch goes back to the stream of the thread's earlier card, which makes a context there."""
    before = _current()
    _set_device(stream.device)
    try:
        yield
    finally:
        _set_device(before)


def _properties(device: torch.device) -> SimpleNamespace:
    major = 7 if _state.conditions[device.index] == "old" else 9
    return SimpleNamespace(name="Pretended", total_memory=4e9, major=major, minor=0)


def install(conditions: list[str], log: str) -> None:
    _state.conditions, _state.log = conditions, log
    for name in ("zeros", "empty", "tensor", "as_tensor", "arange"):
        setattr(torch, name, _on_any_device(getattr(torch, name)))
    torch.Tensor.to = _to
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: len(conditions),
        set_device=_set_device,
        Stream=_Stream,
        default_stream=_Stream,
        stream=_on_stream,
        mem_get_info=lambda device: (2_200_000_000, 4_000_000_000),
        get_device_properties=_properties,
        get_arch_list=lambda: ["sm_75", "sm_90"],
    )
