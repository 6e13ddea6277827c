"""Downloading and linking a plan's packages, with conda's own machinery."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from conda.base.constants import REPODATA_FN
from conda.base.context import context
from conda.core.link import PrefixSetup, UnlinkLinkTransaction
from conda.core.package_cache_data import PackageCacheData, ProgressiveFetchExtract
from conda.core.solve import diff_for_unlink_link_precs
from conda.exceptions import CondaError
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..plan.model import Plan
from ..redact import redact


@dataclass(frozen=True)
class Steps:
    unlink: tuple[PackageRecord, ...]
    link: tuple[PackageRecord, ...]


def steps_for(plan: Plan, prefix: Path) -> Steps:
    """What has to change. Other plugins' solve hooks run here, as they would in conda."""
    context.plugin_manager.invoke_pre_solves(frozenset(plan.specs), frozenset())
    steps = Steps((), plan.records)
    if plan.request.installed:
        steps = Steps(*diff_for_unlink_link_precs(str(prefix), plan.records, force_reinstall=False))
    context.plugin_manager.invoke_post_solves(REPODATA_FN, steps.unlink, steps.link)
    return steps


def download_size(records: Sequence[PackageRecord]) -> int:
    """In bytes. This only looks: conda's own check would create and rewrite cache files."""

    def cached(record: PackageRecord) -> bool:
        stem = record.fn.removesuffix(".conda").removesuffix(".tar.bz2")
        names = (record.fn, f"{stem}/info/repodata_record.json")
        return any(Path(folder, name).is_file() for folder in context.pkgs_dirs for name in names)

    return sum(record.get("size", 0) or 0 for record in records if not cached(record))


def fetch(records: Sequence[PackageRecord]) -> None:
    ProgressiveFetchExtract(records).execute()


def unpacked(record: PackageRecord) -> Path:
    return Path(PackageCacheData.get_entry_to_link(record).extracted_package_dir)


def link(prefix: Path, plan: Plan, steps: Steps) -> None:
    gone = {record.name for record in steps.unlink} - {record.name for record in plan.records}
    setup = PrefixSetup(str(prefix), steps.unlink, steps.link, tuple(map(MatchSpec, sorted(gone))), _history_specs(plan), ())
    with _command_line_without_credentials():
        UnlinkLinkTransaction(setup).execute()


def _history_specs(plan: Plan) -> tuple[MatchSpec, ...]:
    """The user's specs with our pins, so that `conda export --from-history` keeps the GPU builds."""
    by_name: dict[str, MatchSpec] = {}
    for spec in (*plan.specs, *plan.request.defaults, *map(MatchSpec, plan.pins)):
        spec = MatchSpec(redact(str(spec))) if spec.get("channel") else spec
        with contextlib.suppress(ValueError, CondaError):  # two build globs may have no joint form
            by_name[spec.name] = next(iter(MatchSpec.merge((by_name[spec.name], spec)))) if spec.name in by_name else spec
    return tuple(by_name.values())


@contextlib.contextmanager
def _command_line_without_credentials() -> Iterator[None]:
    """conda copies the command line into conda-meta/history."""
    before, sys.argv = sys.argv, [" ".join(redact(each).splitlines()) for each in sys.argv]
    try:
        yield
    finally:
        sys.argv = before
