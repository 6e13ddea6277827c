"""All-or-nothing changes to an environment, also across a crash.

While one is under way, a hidden folder beside the prefix holds a lock and, as `old`, the previous
environment. The prefix itself holds an activation script that says it is unfinished. A later run
that finds the folder undoes the change.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

from conda.core.envs_manager import unregister_env
from conda.core.prefix_data import delete_prefix_from_linked_data
from conda.exceptions import LockError
from conda.gateways.disk.delete import rm_rf
from conda.gateways.disk.lock import lock

from ..errors import GpuError
from ..findings import Finding

#: Set while conda-gpu itself activates the unfinished environment.
WORKING = "CONDA_GPU_WORKING"
_WARNING = "conda-gpu has not finished this environment. If it was killed, run its command again."
_SCRIPTS = {
    "conda-gpu-unfinished.sh": f'[ -n "${{{WORKING}:-}}" ] || echo "{_WARNING}" >&2\n',
    "conda-gpu-unfinished.bat": f"@if not defined {WORKING} echo {_WARNING} 1>&2\n",
}


def _scripts(prefix: Path) -> dict[Path, str]:
    return {prefix / "etc/conda/activate.d" / name: text for name, text in _SCRIPTS.items()}


def is_unfinished(prefix: Path) -> bool:
    return any(path.exists() for path in _scripts(prefix))


class Journal:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix.resolve()
        self.folder = self.prefix.with_name(f".{self.prefix.name}.conda-gpu")
        self.old, self._fresh, self._trash = (
            self.folder / each for each in ("old", "fresh", "trash")
        )
        self.restored = False

    @contextlib.contextmanager
    def locked(self) -> Iterator[Journal]:
        """Keep other runs out, and undo what a killed one left."""
        path = self.folder / "lock"
        while True:
            with contextlib.ExitStack() as stack:
                try:
                    self.folder.mkdir(parents=True, exist_ok=True)
                    file = stack.enter_context(path.open("a+"))
                    stack.enter_context(lock(file))
                    if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                        continue
                except FileNotFoundError:
                    continue  # the last holder has just cleared up
                except LockError as error:
                    message = f"Another conda gpu command is working on {self.prefix}."
                    raise GpuError(
                        Finding("prefix-busy", message, "Wait for it to end.")
                    ) from error
                try:
                    self._recover()
                    yield self
                finally:
                    self._clear()
                return

    @contextlib.contextmanager
    def changing(self, replace: bool) -> Iterator[None]:
        """Undo everything if the block raises. With `replace`, it starts from an empty prefix."""
        os.environ[WORKING] = "1"
        try:
            if replace and self.prefix.exists() and any(self.prefix.iterdir()):
                self.prefix.rename(self.old)
            elif replace:
                self._fresh.write_text("folder" if self.prefix.exists() else "")
            else:
                _snapshot(self.prefix, self._trash)
                self._trash.rename(self.old)
            self._mark()
            yield
            with _undisturbed():
                self._commit()
        except BaseException:
            with _undisturbed():
                self._undo()
            raise
        finally:
            del os.environ[WORKING]

    def _mark(self) -> None:
        delete_prefix_from_linked_data(str(self.prefix))
        for path, text in _scripts(self.prefix).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def _commit(self) -> None:
        # The mark goes last: without `old` or `fresh`, a later run has only that left to do.
        if self.old.exists():
            self.old.rename(self._trash)
        self._fresh.unlink(missing_ok=True)
        self._unmark()

    def _unmark(self) -> None:
        for path in filter(Path.exists, _scripts(self.prefix)):
            path.unlink()
            with contextlib.suppress(OSError):
                for folder in path.parents[:3]:
                    folder.rmdir()

    def _undo(self) -> None:
        if self.old.exists():
            rm_rf(self._trash)
            if self.prefix.exists():
                self.prefix.rename(self._trash)
            self.old.rename(self.prefix)
        elif self._fresh.exists():
            keep_folder = self._fresh.read_text()
            for entry in list(self.prefix.iterdir()) if self.prefix.exists() else ():
                rm_rf(entry)
            unregister_env(str(self.prefix))
            if not keep_folder:
                rm_rf(self.prefix)
            self._fresh.unlink()
        delete_prefix_from_linked_data(str(self.prefix))

    def _recover(self) -> None:
        rm_rf(self._trash)
        if not (self.old.exists() or self._fresh.exists()):
            self._unmark()
        elif not self._in_use_since():
            self._undo()
            self.restored = True
        elif self.old.exists():
            message = (
                f"An interrupted run saved {self.prefix} as {self.old}, and the prefix has been "
                "changed since."
            )
            raise GpuError(Finding("unfinished", message, "Remove the one that you do not want."))
        else:
            self._fresh.unlink()

    def _in_use_since(self) -> bool:
        """Whether somebody else has made or changed an environment here, which must not be lost."""
        history, before = (each / "conda-meta/history" for each in (self.prefix, self.old))
        text = history.read_bytes() if history.exists() else b""
        if before.exists() and text == before.read_bytes():
            return False
        if not is_unfinished(self.prefix):
            return self.prefix.exists() and any(path.is_file() for path in self.prefix.rglob("*"))
        commands = [line for line in text.splitlines() if line.startswith(b"# cmd:")]
        return bool(commands) and not {b"gpu", b"conda-gpu"} & {
            os.path.basename(word) for word in commands[-1].split()[:5]
        }

    def _clear(self) -> None:
        rm_rf(self._trash)
        with contextlib.suppress(OSError):
            (self.folder / "lock").unlink()
            self.folder.rmdir()


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """A second Ctrl-C must not stop the clean-up after the first."""
    before = {each: signal.signal(each, signal.SIG_IGN) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _snapshot(prefix: Path, copy: Path) -> None:
    """conda and pip replace files rather than write into them, so hard links keep the old ones."""

    def keep(source: str, destination: str) -> None:
        written_in_place = "conda-meta" in source or source.endswith((".pth", ".condarc"))
        with contextlib.suppress(OSError):
            if not written_in_place:
                os.link(source, destination)
                return
        shutil.copy2(source, destination)

    shutil.copytree(prefix, copy, symlinks=True, copy_function=keep)
