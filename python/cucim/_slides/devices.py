"""Devices that pixels can be read to."""

import enum
import re

from cucim import _native


class DeviceType(enum.IntEnum):
    """The kind of memory. An AMD GPU is ``CUDA`` too, as it is in PyTorch and CuPy."""

    CPU = 1
    CUDA = 2
    CUDAHost = 3
    CUDAManaged = 13
    CPUShared = 101
    CUDAShared = 102


_TYPES = {"cpu": DeviceType.CPU, "cuda": DeviceType.CUDA}
_SHARED_TYPES = {DeviceType.CPU: DeviceType.CPUShared, DeviceType.CUDA: DeviceType.CUDAShared}
_SYNTAX = re.compile(r"([A-Za-z_]+)(?::(\d{1,4}))?(?:\[([\w.-]+)\])?", re.ASCII)


class Device:
    """``"cpu"``, ``"cuda"`` or ``"cuda:1"``. A string serves wherever a device does."""

    def __init__(self, text: str = "cpu", /) -> None:
        parts = _SYNTAX.fullmatch(text)
        if not parts:
            raise RuntimeError(f"{text!r} is no device; use 'cpu', 'cuda' or 'cuda:N'")
        kind = self.parse_type(parts[1])
        self._type = _SHARED_TYPES[kind] if parts[3] else kind
        self._index = int(parts[2] or -1)
        self._text = parts[1].lower() + text[parts.end(1) :]

    @staticmethod
    def parse_type(name: str, /) -> DeviceType:
        """The type that ``"cpu"`` or ``"cuda"`` names."""
        if name.lower() not in _TYPES:
            raise RuntimeError(f"{name!r} is no device; use 'cpu', or 'cuda' for any vendor's GPU")
        return _TYPES[name.lower()]

    @property
    def type(self) -> DeviceType:
        """The kind of memory."""
        return self._type

    @property
    def index(self) -> int:
        """The device's number, or -1 if none was given."""
        return self._index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<cucim.io.Device {self._text}>"


def gpu_ordinal(device: Device | str, buf: object = None) -> int | None:
    """The GPU that `device` means, or None for the host. Plain "cuda" follows `buf`."""
    if device == "cpu":
        return None
    parsed = device if isinstance(device, Device) else Device(str(device))
    if parsed.type not in (DeviceType.CUDA, DeviceType.CUDAShared):
        return None
    if parsed.index >= 0:
        return parsed.index
    interface = getattr(buf, "__cuda_array_interface__", None)
    return _native.device_of(interface["data"][0]) if interface else _native.current_device()


def best_gpu(device: Device | str) -> int | None:
    """The same, where "auto" takes a GPU if there is one that can be used."""
    if device != "auto":
        return gpu_ordinal(device)
    try:
        return _native.current_device()
    except RuntimeError:
        return None
