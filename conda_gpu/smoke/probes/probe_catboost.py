"""CatBoost's GPU trainer, which raises when it cannot run."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness import Run

import catboost
import numpy as np


def _fit(table: Any, task: str) -> Any:
    options = (
        {"gpu_ram_part": 0.1, "pinned_memory_size": "64mb", "devices": "0"} if task == "GPU" else {}
    )
    model = catboost.CatBoostRegressor(
        iterations=50,
        learning_rate=0.3,
        task_type=task,
        verbose=False,
        allow_writing_files=False,
        **options,
    )
    return model.fit(table, 3 * (table[:, 0] > 0.5) + table[:, 1])


def check(run: "Run") -> None:
    table = np.random.RandomState(0).rand(2000, 4)
    with run.step("tree training"):
        gpu, cpu = (_fit(table, task).predict(table) for task in ("GPU", "CPU"))
        run.agree(gpu.reshape(20, -1).mean(1), cpu.reshape(20, -1).mean(1), 0.05)


def bench(run: "Run") -> None:
    table = np.random.RandomState(0).rand(100000, 50)
    run.race("tree training", lambda: _fit(table, "GPU"), lambda: _fit(table, "CPU"))
