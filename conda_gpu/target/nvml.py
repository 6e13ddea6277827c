"""Asks the driver about itself and prints JSON. Runs as a child process, since drivers hang."""

from __future__ import annotations

import ctypes
import json
import sys
from collections.abc import Callable
from typing import Any

import pynvml


def _ask(query: Callable[..., Any], *arguments: object) -> Any:
    """The answer, or None. Old drivers, WSL, MIG and Jetson each refuse some queries."""
    try:
        answer = query(*arguments)
        return answer.decode() if isinstance(answer, bytes) else answer
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def _instances(handle: object) -> list[dict[str, Any]] | None:
    """The MIG instances, or None when MIG is off."""
    mode = _ask(pynvml.nvmlDeviceGetMigMode, handle)
    if not mode or not mode[0]:
        return None
    slots = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    handles = (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots)
    return [_identity(instance) for instance in handles if instance]


def _identity(handle: object) -> dict[str, Any]:
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return {
        "uuid": _ask(pynvml.nvmlDeviceGetUUID, handle),
        "memory": memory.total if memory else None,
    }


def _device(index: int) -> dict[str, Any]:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        return {"error": str(error)}
    return {
        **_identity(handle),
        "name": _ask(pynvml.nvmlDeviceGetName, handle),
        "capability": _ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle),
        "instances": _instances(handle),
    }


def _from_nvml() -> dict[str, Any]:
    pynvml.nvmlInit()
    # The second form asks libcuda, and so sees forward compatibility, but fails without it.
    version = _ask(pynvml.nvmlSystemGetCudaDriverVersion_v2)
    return {
        "driver": _ask(pynvml.nvmlSystemGetDriverVersion),
        "cuda": version or _ask(pynvml.nvmlSystemGetCudaDriverVersion),
        "devices": [_device(index) for index in range(pynvml.nvmlDeviceGetCount())],
    }


def _from_libcuda() -> dict[str, Any] | None:
    """For systems where CUDA works without NVML, such as JetPack 5."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version, count, major, minor = (ctypes.c_int() for _ in range(4))
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return None
    driver.cuDriverGetVersion(ctypes.byref(version))
    devices = []
    for index in range(count.value):
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), index)
        driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), index)
        devices.append({"name": name.value.decode(), "capability": [major.value, minor.value]})
    return {"cuda": version.value, "devices": devices}


def query() -> dict[str, Any]:
    try:
        return _from_nvml()
    except pynvml.NVMLError as error:
        missing = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
        return (missing and _from_libcuda()) or {"error": error.value, "text": str(error)}


if __name__ == "__main__":
    print(json.dumps(query()))
