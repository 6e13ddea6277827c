"""NAME.partial, where a bundle grows. It is kept after a failure, so that the next run resumes.

The bundle is put together in a folder that starts empty, so nothing else that lies in
NAME.partial can reach it. Only that folder and the downloads are ever deleted.
"""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..model.codes import Code
from ..model.errors import BadInput
from ..system.renaming import rename

_DOWNLOADS = (".conda", ".tar.bz2", ".conda.partial", ".tar.bz2.partial")


@dataclass(frozen=True)
class Draft:
    bundle: Path

    @property
    def folder(self) -> Path:
        return self.bundle.with_name(f"{self.bundle.name}.partial")

    @property
    def packages(self) -> Path:
        return self.folder / "conda-gpu-downloads"

    @property
    def stage(self) -> Path:
        """The folder that becomes the bundle."""
        return self.folder / "conda-gpu-scratch"

    def start(self) -> None:
        for path in (self.folder, self.packages, self.stage):
            if path.is_symlink() or (path.exists() and not path.is_dir()):
                message = f"The bundle grows in {path}, but that is not a plain folder."
                raise BadInput(message, "Move it, or name another path with -o.", Code.FILE_EXISTS)
        self.packages.mkdir(parents=True, exist_ok=True)
        if self.stage.exists():
            shutil.rmtree(self.stage)
        self.stage.mkdir()

    def finish(self) -> None:
        rename(self.stage, self.bundle)
        for path in self.packages.iterdir():
            if path.name.endswith(_DOWNLOADS) and path.is_file():
                path.unlink()
            elif re.fullmatch(r"wheel-[\da-f]{12}", path.name) and not path.is_symlink():
                shutil.rmtree(path)
        for folder in (self.packages, self.folder):
            if not any(folder.iterdir()):
                folder.rmdir()
