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


def check(run: "Run") -> None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        run.require(False, "no-driver", "the driver's CUDA library is not installed")

    def call(name: str, *arguments: Any) -> None:
        status = getattr(driver, name)(*arguments)
        if status:
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    device, out, ref = ctypes.c_int(), ctypes.c_uint64(), ctypes.byref
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    result = (ctypes.c_uint32 * THREADS)()
    size = ctypes.c_size_t(ctypes.sizeof(result))
    with run.step("kernel launched"):
        call("cuInit", 0)
        call("cuDeviceGet", ref(device), 0)
        call("cuDevicePrimaryCtxRetain", ref(context), device)
        call("cuCtxSetCurrent", context)
        call("cuModuleLoadData", ref(module), PTX)
        call("cuModuleGetFunction", ref(kernel), module, b"squares")
        call("cuMemAlloc_v2", ref(out), size)
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(out))
        call("cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, arguments, None)
        call("cuCtxSynchronize")
        call("cuMemcpyDtoH_v2", result, out, size)
        run.agree(list(result), [n * n + 1 for n in range(THREADS)], tolerance=0)
