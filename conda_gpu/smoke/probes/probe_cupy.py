"""CuPy: NVRTC, its own reduction kernels and cuBLAS."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness import Run

import cupy
import numpy as np

SOURCE = 'extern "C" __global__ void square(float* x) { x[threadIdx.x] *= x[threadIdx.x]; }'


def check(run: "Run") -> None:
    matrix = np.random.RandomState(0).rand(16, 16).astype("float32")
    with run.step("compiled kernel"):
        squares = cupy.asarray(matrix)
        cupy.RawKernel(SOURCE, "square")((1,), (matrix.size,), (squares,))
        run.agree(squares.get(), matrix * matrix)
    with run.step("reduction"):
        run.agree((squares + 1).sum().get(), (matrix * matrix + 1).sum())
    with run.step("matmul"):
        run.agree((cupy.asarray(matrix) @ cupy.asarray(matrix)).get(), matrix @ matrix)


def bench(run: "Run") -> None:
    def product(matrix: Any) -> Any:
        return lambda: float((matrix @ matrix)[0, 0])

    matrix = np.random.rand(4096, 4096).astype("float32")
    run.race("matrix product", product(cupy.asarray(matrix)), product(matrix))
