"""TensorRT: builds an engine for this GPU, and runs it."""

from typing import TYPE_CHECKING, Any, List

if TYPE_CHECKING:
    from harness import Run

import ctypes
import math

import tensorrt as trt
from probe_driver import Driver

SIZE = 32
Values = ctypes.c_float * SIZE


def _engine(logger: Any) -> Any:
    """For x * x + tanh(x)."""
    builder = logger.made(trt.Builder)
    # Releases before 10 have to be told that shapes are explicit.
    network = builder.create_network(1 if int(trt.__version__.split(".")[0]) < 10 else 0)
    x = network.add_input("x", trt.float32, (1, SIZE))
    square = network.add_elementwise(x, x, trt.ElementWiseOperation.PROD).get_output(0)
    bent = network.add_activation(x, trt.ActivationType.TANH).get_output(0)
    total = network.add_elementwise(square, bent, trt.ElementWiseOperation.SUM).get_output(0)
    network.mark_output(total)
    return builder.build_serialized_network(network, builder.create_builder_config())


class _Logger(trt.ILogger):  # type: ignore[misc]
    """TensorRT gives the reason for a failure only to its logger."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: List[str] = []
        self.warnings: List[str] = []

    def log(self, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.ERROR):
            self.errors.append(message)
        elif severity == trt.ILogger.WARNING:
            self.warnings.append(message)

    def made(self, kind: Any) -> Any:
        try:
            return kind(self)
        except TypeError:  # how its bindings report a constructor that failed
            return self.require(None)

    def require(self, result: Any) -> Any:
        if not result:
            reasons = "\n".join(self.errors + self.warnings)
            raise RuntimeError(reasons or "TensorRT failed and gave no reason")
        return result


def check(run: "Run") -> None:
    driver, logger = Driver(run), _Logger()
    driver.start()
    values = [number / SIZE for number in range(SIZE)]
    with run.step("engine build"):
        runtime = logger.made(trt.Runtime)
        plan = logger.require(_engine(logger))
        engine = logger.require(runtime.deserialize_cuda_engine(plan))
    with run.step("inference"):
        result = Values()
        places = [driver.upload(Values(*values)), driver.upload(result)]
        context = engine.create_execution_context()
        logger.require(context.execute_v2([each.value for each in places]))
        driver.download(places[1], result)
        run.agree(list(result), [x * x + math.tanh(x) for x in values])
