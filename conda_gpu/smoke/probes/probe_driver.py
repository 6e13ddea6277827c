"""A kernel through the driver alone, which tells a broken machine from a broken environment."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness import Run

import ctypes
import sys

THREADS = 32
# Old enough for every driver to compile, for every GPU.
PTX = b"""
.version 3.2
.target sm_30
.address_size 64
.visible .entry squares(.param .u64 out) {
    .reg .b32 %r<3>;
    .reg .b64 %rd<5>;
    ld.param.u64 %rd1, [out];
    cvta.to.global.u64 %rd2, %rd1;
    mov.u32 %r1, %tid.x;
    mad.lo.s32 %r2, %r1, %r1, 1;
    mul.wide.u32 %rd3, %r1, 4;
    add.s64 %rd4, %rd2, %rd3;
    st.global.u32 [%rd4], %r2;
    ret;
}
"""


class Driver:
    """Also for probes whose library leaves the GPU's memory to its caller."""

    def __init__(self, run: "Run") -> None:
        try:
            self.library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            run.require(False, "no-driver", "the driver's CUDA library is not installed")

    def call(self, name: str, *arguments: Any) -> None:
        status = getattr(self.library, name)(*arguments)
        if status:
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    def start(self) -> None:
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def allocate(self, like: Any) -> ctypes.c_uint64:
        place = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(place), _size(like))
        return place

    def upload(self, array: Any) -> ctypes.c_uint64:
        place = self.allocate(array)
        self.call("cuMemcpyHtoD_v2", place, array, _size(array))
        return place

    def download(self, place: ctypes.c_uint64, array: Any) -> None:
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", array, place, _size(array))


def require_context(run: "Run") -> None:
    """Proof for a library that does not say where it computed: CUDA's runtime opens the GPU's
    primary context for its first work there, and keeps it until the process ends.
    """
    driver = Driver(run)
    device, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    driver.call("cuInit", 0)
    driver.call("cuDeviceGet", ctypes.byref(device), 0)
    driver.call("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(active))
    run.on_gpu(active.value, "the CPU")


def is_pinned(run: "Run", address: int) -> bool:
    """Whether the driver allocated this memory, for copies to and from the GPU."""
    flags = ctypes.c_uint()
    return not Driver(run).library.cuMemHostGetFlags(ctypes.byref(flags), ctypes.c_void_p(address))


def _size(array: Any) -> ctypes.c_size_t:
    return ctypes.c_size_t(ctypes.sizeof(array))


def check(run: "Run") -> None:
    driver = Driver(run)
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    result = (ctypes.c_uint32 * THREADS)()
    with run.step("kernel launch"):
        driver.start()
        driver.call("cuModuleLoadData", ctypes.byref(module), PTX)
        driver.call("cuModuleGetFunction", ctypes.byref(kernel), module, b"squares")
        out = driver.allocate(result)
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(out))
        driver.call("cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, arguments, None)
        driver.download(out, result)
        run.agree(list(result), [n * n + 1 for n in range(THREADS)], tolerance=0)
