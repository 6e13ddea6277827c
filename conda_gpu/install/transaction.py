"""Changing a prefix's packages, in the order and with the records that conda itself would.

Nothing here undoes its work: the journal does that for the prefix as a whole.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conda.base.constants import REPODATA_FN, PathConflict
from conda.base.context import context
from conda.common.path import get_python_site_packages_short_path
from conda.core.envs_manager import register_env
from conda.core.link import ActionGroup, UnlinkLinkTransaction, make_unlink_actions, run_script
from conda.core.path_actions import RemoveMenuAction
from conda.core.prefix_data import PrefixData, delete_prefix_from_linked_data
from conda.core.solve import diff_for_unlink_link_precs
from conda.exceptions import (
    CondaError,
    DisallowedPackageError,
    SharedLinkPathClobberError,
    maybe_raise,
)
from conda.gateways.disk.delete import rm_rf
from conda.history import History
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..plan.model import Plan
from ..redact import redact
from .bytecode import compile_bytecode
from .cache import unpacked
from .package import Package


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
    for spec in map(MatchSpec, context.disallowed_packages):
        if record := next(filter(spec.match, steps.link), None):
            raise DisallowedPackageError(record)
    return steps


def transact(
    prefix: Path, records: Sequence[PackageRecord], asked: Sequence[MatchSpec], steps: Steps
) -> None:
    """`records` are all that the prefix will hold, and `asked` goes into its history."""
    python = next((record for record in records if record.name == "python"), None)
    version = python and ".".join(python.version.split(".")[:2])
    site = python and (
        python.get("python_site_packages_path", None)
        or get_python_site_packages_short_path(version)
    )
    shared = {
        "target_python_version": version,
        "target_site_packages_short_path": site,
        "temp_dir": str(prefix / ".condatmp"),
    }
    gone = {record.name for record in steps.unlink} - {record.name for record in records}
    removed = tuple(map(MatchSpec, sorted(gone)))
    for_plugins = (shared, str(prefix), steps.unlink, steps.link, removed, asked, ())
    (prefix / "conda-meta").mkdir(exist_ok=True)
    packages = [
        Package(record, folder, str(prefix), shared)
        for record in steps.link
        for folder in [unpacked(record) or Path()]
    ]
    # This shows packages' licence messages, and asks.
    UnlinkLinkTransaction()._verify_pre_link_message(
        ActionGroup("link", each.info([]), (), str(prefix)) for each in packages
    )
    _perform(context.plugin_manager.get_pre_transaction_actions(*for_plugins))
    _unlink(str(prefix), steps.unlink, shared)
    _link(str(prefix), packages)
    if python:
        compile_bytecode(prefix, packages, python)
    for package in packages:
        package.write_record([spec for spec in asked if spec.name == package.record.name])
    delete_prefix_from_linked_data(str(prefix))
    _write_history(prefix, records, removed, asked)
    register_env(str(prefix))
    for package in packages:
        package.add_menus()
    _perform(context.plugin_manager.get_post_transaction_actions(*for_plugins))
    rm_rf(shared["temp_dir"])


def _perform(actions: Sequence[Any]) -> None:
    for action in actions:
        if problem := action.verify():
            raise problem
    for step in ("execute", "cleanup"):
        for action in actions:
            getattr(action, step)()


def _unlink(prefix: str, records: Sequence[PackageRecord], shared: dict[str, Any]) -> None:
    if records:
        PrefixData(prefix).reload()  # before its records start to go
    for record in records:
        _perform(RemoveMenuAction.create_actions(shared, record, prefix))
        run_script(prefix, record, "pre-unlink", prefix)
    _perform(
        [action for record in records for action in make_unlink_actions(shared, prefix, record)]
    )
    for record in records:
        run_script(prefix, record, "post-unlink", activate=True)


def _link(prefix: str, packages: list[Package]) -> None:
    owners: dict[str, Package] = {}
    overridden: dict[Package, set[str]] = {package: set() for package in packages}
    for package in packages:
        for path in owners.keys() & package.entries.keys():
            overridden[owners[path]].add(path)
            if context.path_conflict != PathConflict.clobber:
                names = [each.record.dist_str() for each in (owners[path], package)]
                maybe_raise(SharedLinkPathClobberError(path, names, context), context)
        owners.update(dict.fromkeys(package.entries, package))
        run_script(str(package.folder), package.info([]), "pre-link", prefix)
    pool = ThreadPoolExecutor(4)
    try:
        list(
            pool.map(
                lambda each: each.link(overridden[each]),
                sorted(packages, key=_rewritten_bytes, reverse=True),
            )
        )
    finally:
        pool.shutdown(cancel_futures=True)
    for package in packages:
        package.add_entry_points()
    for package in packages:
        run_script(prefix, package.info([]), "post-link", activate=True)


def _rewritten_bytes(package: Package) -> int:
    return sum(
        entry.get("size_in_bytes", 0)
        for entry in package.entries.values()
        if "prefix_placeholder" in entry
    )


def _write_history(
    prefix: Path,
    records: Sequence[PackageRecord],
    removed: Sequence[MatchSpec],
    asked: Sequence[MatchSpec],
) -> None:
    history = History(str(prefix))
    if not Path(history.path).exists():
        PrefixData(prefix).set_creation_time()
    with _command_line_without_credentials():
        history.write_changes(set(history.get_state()), {record.dist_str() for record in records})
    history.write_specs(removed, asked, ())


def history_specs(plan: Plan) -> tuple[MatchSpec, ...]:
    """The user's specs with our pins, so that `conda export --from-history` keeps the GPU
    builds.
    """
    by_name: dict[str, MatchSpec] = {}
    for spec in (*plan.specs, *plan.request.defaults, *map(MatchSpec, plan.pins)):
        spec = MatchSpec(redact(str(spec))) if spec.get("channel") else spec
        with contextlib.suppress(ValueError, CondaError):  # two build globs may have no joint form
            by_name[spec.name] = (
                next(iter(MatchSpec.merge((by_name[spec.name], spec))))
                if spec.name in by_name
                else spec
            )
    return tuple(by_name.values())


@contextlib.contextmanager
def _command_line_without_credentials() -> Iterator[None]:
    """conda copies the command line into conda-meta/history."""
    before, sys.argv = sys.argv, [" ".join(redact(each).splitlines()) for each in sys.argv]
    try:
        yield
    finally:
        sys.argv = before
