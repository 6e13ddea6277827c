"""LightGBM's CUDA tree learner, which raises when it cannot run."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness import Run

import lightgbm
import numpy as np


def _fit(table: Any, device: str, rounds: int) -> Any:
    data = lightgbm.Dataset(table, 3 * (table[:, 0] > 0.5) + table[:, 1])
    return lightgbm.train(
        {"objective": "regression", "device_type": device, "verbose": -1}, data, rounds
    )


def check(run: "Run") -> None:
    table = np.random.RandomState(0).rand(2000, 4)
    with run.step("tree training"):
        gpu, cpu = (_fit(table, device, 20).predict(table) for device in ("cuda", "cpu"))
        run.agree(gpu.reshape(20, -1).mean(1), cpu.reshape(20, -1).mean(1), 0.05)


def bench(run: "Run") -> None:
    table = np.random.RandomState(0).rand(100000, 50)
    run.race("tree training", lambda: _fit(table, "cuda", 50), lambda: _fit(table, "cpu", 50))
