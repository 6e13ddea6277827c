"""Windows' way to end a process with all that it has started, also when we are killed outright."""

from __future__ import annotations

import contextlib
import ctypes
import struct
import sys
from collections.abc import Iterator

assert sys.platform == "win32"

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
#: JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with nothing set but its flags.
_LIMITS = struct.pack("<16xI124x", _KILL_ON_CLOSE)
_SET_QUOTA_AND_TERMINATE = 0x0101

_kernel = ctypes.WinDLL("kernel32")
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p


@contextlib.contextmanager
def ending_with_us(process_id: int) -> Iterator[None]:
    """The process and its own end with the block. One that has ended already is passed over."""
    job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
    process = ctypes.c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, process_id))
    try:
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, _LIMITS, len(_LIMITS))
        _kernel.AssignProcessToJobObject(job, process)
        yield
    finally:
        _kernel.CloseHandle(process)
        _kernel.CloseHandle(job)
