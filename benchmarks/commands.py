"""Every other command, on a small environment and a large one, through both interfaces."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from timing import Timing, row, timed
from tools import DRIVER, FORGE, GPU, TARGET, output, start_anew

ENV = ["-p", "./env"]


def both(
    job: str,
    arguments: Sequence[str],
    others: Mapping[str, Timing] | None = None,
    runs: int = 3,
    statuses: Sequence[int] = (0,),
    before: Callable[[], object] = bool,
) -> None:
    plugin, executable = (
        timed([*program, *arguments], runs=runs, before=before, statuses=statuses)
        for program in (GPU, ["conda-gpu"])
    )
    row(job, plugin, {"executable": executable, **(others or {})})


def commands() -> None:
    both("info", ["info", *TARGET], {"conda list": timed(["conda", "list", "-p", "./tools"])})
    _logs()
    _target_files()
    _long_files()
    for name in ("cupy", "pytorch"):
        start_anew()
        output(*GPU, "create", "-y", *ENV, name, "tqdm", *FORGE, *TARGET)
        _checks(name)
        _changes(name)
        _files(name)


def _logs() -> None:
    line = "epoch 3 step 1200 loss 0.4321 lr 0.0003 cuda:0 memory 12.1 GB error 0.07\n"
    for name, copies in (("100 lines", 100), ("100 MB", 1_400_000)):
        with open("log", "w") as log:  # by line, since a child's peak memory starts from ours
            log.writelines(line for _ in range(copies))
            log.write("CUDA error 802\n")
        both(f"doctor --error, {name}", ["doctor", "--error", "log"], runs=1, statuses=(1,))


def _target_files() -> None:
    for folder, copies in (("two", 1), ("500", 250)):
        Path(folder).mkdir()
        for gpu in ("V100", "H100"):
            output(*GPU, "info", "--gpu", gpu, "--driver", "580", "--save", "one.json")
            for number in range(copies):
                shutil.copy("one.json", f"{folder}/{gpu}-{number}.json")
        both(f"plan, {folder} target files", ["create", "-d", "cupy", *FORGE, "--target", folder])


def _long_files() -> None:
    files = {
        "200,000 spaces in a pip line": ["python", "pip", {"pip": [f"six{' ' * 200_000}>=1"]}],
        "2,000 exact lines that no channel has": [f"p{number}=1.0=0" for number in range(2000)],
    }
    for name, dependencies in files.items():
        Path("long.yml").write_text(json.dumps({"dependencies": dependencies}))
        both(f"pin, {name}", ["pin", "-d", "-f", "long.yml", *FORGE, *TARGET], statuses=(0, 1, 2))


def _checks(name: str) -> None:
    libraries = [path for path in Path("env/lib").rglob("*.so*") if not path.is_symlink()]
    libraries += Path("env/targets").glob("*/lib/*.so.*.*")
    listing = 'for each; do tools/bin/cuobjdump --list-elf --list-ptx "$each" || true; done'
    dump = timed(["sh", "-c", listing, "sh", *libraries], runs=1)
    both(f"verify --static, {name}", ["verify", "--static", *ENV], {"cuobjdump": dump})
    peers = {}
    if name == "pytorch":
        peers["collect_env"] = timed(["env/bin/python", "-m", "torch.utils.collect_env"])
    both(f"doctor, {name}", ["doctor", *ENV], peers, statuses=(0, 1))


def _changes(name: str) -> None:
    changes = {"install": ["scipy", *FORGE], "update": ["--all", *FORGE], "remove": ["tqdm"]}
    for command, asked in changes.items():
        arguments = [command, "--dry-run", *ENV, *asked]
        conda = timed(["conda", *arguments], {**DRIVER, "CONDA_CHANNELS": "conda-forge"})
        both(f"{command} --dry-run, {name}", arguments, {"conda": conda})


def _files(name: str) -> None:
    listing = timed(["conda", "list", "--explicit", *ENV])
    explicit = ["export", "--format", "explicit", "--force", *ENV]
    both(f"export explicit, {name}", explicit, {"conda list": listing})
    Path("export.yml").write_text(output("conda", "export", *ENV, *FORGE).partition("prefix:")[0])
    plain = timed(["conda", "env", "create", "--dry-run", "-n", "x", "-f", "export.yml"], DRIVER)
    both(f"pin, an export of {name}", ["pin", "-d", "-f", "export.yml", *TARGET], {"conda": plain})
    Path("asked.yml").write_text(json.dumps({"channels": ["conda-forge"], "dependencies": [name]}))
    forget_lock = partial(Path("conda-lock.yml").unlink, missing_ok=True)
    both(f"lock, {name}", ["lock", "-f", "asked.yml", *TARGET], before=forget_lock)
    both(f"lock --check, {name}", ["lock", "--check", "-f", "asked.yml"])
    forget_lock()
