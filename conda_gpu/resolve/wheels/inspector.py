"""Learns what wheels hold, as cheaply as it can, and remembers it."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.version import Version as Release

from ...audit.binary import gpu_code, links
from ...audit.fatbin import Unreadable
from ...catalog.cuda_wheels import part_row
from ...catalog.loader import catalog
from ...model.artifact import GpuFacts
from ...rules.relevance import is_main
from . import sampling
from .compile import File
from .contents import (
    Contents,
    from_metadata,
    is_library,
    is_metadata,
    opened,
    read_contents,
    recall,
    remember,
)
from .facts import declared_cuda, listed_builds, listed_facts, wheel_facts
from .platform import Platform
from .web import CONNECTIONS, NoRanges, Unavailable, Web

#: Of what a plan would download, the share that may be read to find GPU code; and the least.
_SHARE, _LEAST_ALLOWANCE = 0.035, 48 * 2**20


class Inspector:
    def __init__(self) -> None:
        self._known: dict[str, Contents | None] = {}
        #: Why a wheel could not be read, by its name.
        self.failures: dict[str, str] = {}
        #: By an extension's URL, the newest release of its host when it came out.
        self.newest_hosts: dict[str, Release] = {}
        self._failed: set[str] = set()
        #: The URLs of those whose server does not serve parts of files.
        self._whole_only: set[str] = set()
        self._allowance = sampling.Allowance(_LEAST_ALLOWANCE)
        self._granted = _LEAST_ALLOWANCE

    def contents(self, file: File) -> Contents | None:
        return self._known.get(file.url)

    def facts(self, file: File, platform: Platform) -> GpuFacts:
        return wheel_facts(file, self.contents(file), platform)

    def size(self, file: File) -> int:
        contents = self.contents(file)
        return contents.size if contents else file.size

    def links(self, file: File) -> set[str]:
        """The libraries that its GPU code is known to link."""
        contents = self.contents(file)
        binaries = (contents.binaries if contents else None) or {}
        return {name for each in binaries.values() for name in each.links}

    def only_by_download(self, file: File) -> bool:
        return file.url in self._whole_only

    def plan_to_download(self, size: int) -> None:
        """The larger the plan, the more may be read to judge it."""
        granted = max(self._granted, int(_SHARE * size))
        self._allowance.left += granted - self._granted
        self._granted = granted

    def read_metadata(self, files: Iterable[File], web: Web) -> None:
        new = [each for each in files if not (self.contents(each) or each.url in self._failed)]
        for file in new:
            self._known[file.url] = recall(file) if file.is_wheel else None

        def read(file: File) -> None:
            contents = self._known[file.url] = read_contents(file, web)
            remember(file, contents)

        self._each([each for each in new if each.is_wheel and not self.contents(each)], read, web)

    def read_libraries(
        self, files: Sequence[File], platform: Platform, web: Web, deep: bool
    ) -> bool:
        """Their links and, if `deep`, their code. Returns whether there was anything to read."""
        allowance = self._allowance if deep else sampling.Allowance(0)

        def read(file: File) -> None:
            contents, project = self.contents(file), catalog().of_wheel(file.name)
            assert contents
            with opened(file, web) as archive:
                if listed_facts(file, contents, platform):
                    sampling.read_links(archive, contents, project)
                else:
                    declared = declared_cuda(file, contents, platform)
                    names_cuda = bool(declared or sampling.GPU_NAME.search(file.name))
                    sampling.read_code(archive, contents, project, names_cuda, allowance)
            remember(file, contents)

        wanted = [each for each in files if self._worth_reading(each, platform, allowance.left)]
        self._each(wanted, read, web)
        return bool(wanted)

    def executable_stacks(self, file: File, web: Web) -> list[str]:
        """Those of its largest libraries that ask for one, as far as they can be read."""
        contents = self.contents(file)
        if not contents or not contents.libraries:
            return []
        if contents.executable_stacks is None:
            with contextlib.suppress(Unavailable), opened(file, web) as archive:
                sampling.read_stacks(archive, contents)
                remember(file, contents)
        return contents.executable_stacks or []

    def _worth_reading(self, file: File, platform: Platform, allowed: int) -> bool:
        contents = self.contents(file)
        if not contents or not contents.libraries or contents.complete or file.url in self._failed:
            return False
        if not listed_facts(file, contents, platform):
            return contents.binaries is None or allowed > 2 * contents.allowed
        # A listed wheel is read only for its links, where nothing else says what it needs.
        project, cuda = catalog().of_wheel(file.name), declared_cuda(file, contents, platform)
        rows = listed_builds(file, cuda, platform.subdir)
        said = cuda or any(row.loads or row.conda or row.cpu for row in rows)
        main = any(is_main(posixpath.basename(path), project) for path in contents.libraries)
        return contents.binaries is None and main and bool(rows) and not said

    def _each(self, files: list[File], read: Callable[[File], None], web: Web) -> None:
        def attempt(file: File) -> None:
            try:
                read(file)
            except Unavailable as error:
                self.failures[file.name] = str(error)
                self._failed.add(file.url)
                if isinstance(error, NoRanges):
                    self._whole_only.add(file.url)

        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            list(pool.map(attempt, files))
        except KeyboardInterrupt:
            web.closed = True
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def lacks_measurement(self, file: File) -> bool:
        known = self.contents(file)
        if part_row(file.name):
            return False
        return not known or bool(known.libraries and not known.downloaded)

    def measure(self, file: File, site: Path, paths: Iterable[str]) -> bool:
        """Read a downloaded wheel, unpacked in `site`. Returns whether that was news."""
        if not self.lacks_measurement(file):
            return False
        known, paths = self.contents(file), list(paths)
        libraries = {path: (site / path).stat().st_size for path in paths if is_library(path)}
        metadata = next(filter(is_metadata, paths))
        contents = known or from_metadata((site / metadata).read_bytes(), file.size, "", libraries)
        contents.binaries = {}
        for path in libraries:
            try:
                if containers := gpu_code(site / path):
                    contents.binaries[path] = sampling.binary(containers, links(site / path).needed)
            except Unreadable:
                continue  # the audit of the environment names the file
        contents.complete = contents.downloaded = True
        self._known[file.url] = contents
        remember(file, contents)
        return True
