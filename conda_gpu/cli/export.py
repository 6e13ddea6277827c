"""conda gpu export: a lock file, a container recipe, a project file or an offline bundle."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from conda.base.context import context

from ..errors import BadInput, GpuError
from ..export.bundle import write_bundle
from ..export.container import apptainer, dockerfile
from ..export.existing import lock_environment
from ..export.model import Locked, explicit_lines
from ..export.project import anaconda_project
from ..export.wheels import gather_wheels
from ..files import check_new, write_atomic
from ..findings import Finding, errors
from ..install import cache
from ..install.variables import needs_libdevice, plan_variables
from ..plan.model import spec_text
from ..redact import redact
from ..target.choose import planning_target
from ..wheels.lines import pip_lines
from .common import show_target, statement
from .console import Console
from .progress import downloading
from .show import plan_file
from .source import DEFAULT_FILE, file_variables, load_source, planner_for
from .verify import open_environment


def _explicit(locked: Locked, filename: str) -> str:
    head = [
        f"# Written by conda-gpu for {' '.join(str(locked.target).split())}.",
        "# Install it anywhere with: conda create -n NAME --file THIS_FILE",
    ]
    return "\n".join([*head, *explicit_lines(locked), ""])


#: Each format's usual file name, and what writes it.
_FORMATS: dict[str, tuple[str, Callable[[Locked, str], str] | None]] = {
    "explicit": ("explicit.txt", _explicit),
    "dockerfile": ("Dockerfile", dockerfile),
    "apptainer": ("apptainer.def", apptainer),
    "anaconda-project": ("anaconda-project.yml", anaconda_project),
    "bundle": ("bundle", None),
}


def run(args: Namespace, out: Console) -> int:
    default, render = _FORMATS[args.format]
    path = args.output or Path(default)
    if not (args.replace and render and path.is_file()):
        check_new(path)
    planned = args.specs or args.file or args.template or not (args.name or args.prefix)
    locked = _from_plan(args, out) if planned else _from_environment(args, out)
    if render:
        text = render(locked, path.name)
        write_atomic(path, text)
        out.report(_caveats(args.format, locked))
    else:
        _bundle(out, locked, path)
    out.data["file"] = str(path)
    out.line(f"Wrote {path}.")
    for line in text.splitlines()[1:3] if render in (dockerfile, apptainer) else ():
        out.line(line[2:])
    return 0


def _from_plan(args: Namespace, out: Console) -> Locked:
    source = load_source(
        args, args.file or (DEFAULT_FILE if not args.specs and DEFAULT_FILE.exists() else None)
    )
    target = planning_target(statement(args), pinned=source.header.target)
    show_target(out, target)
    planned = plan_file(out, planner_for(args, source, target), source.file)
    plan, file = planned.plan, planned.file
    lines = [line.text for line in pip_lines(file, target.platform) if not line.includes]
    return Locked(
        name=args.name or file.name or "gpu",
        target=target,
        records=plan.records,
        specs=(*map(spec_text, plan.specs), *plan.pins),
        channels=plan.request.channels,
        pip=(*lines, *planned.wheels.pins),
        folder=file.path.absolute().parent,
        variables={**plan_variables(plan), **file_variables(file)},
        allow_cpu=plan.request.allow_cpu,
        build_tools=plan.request.build_tools,
        libdevice=needs_libdevice(plan),
    )


def _from_environment(args: Namespace, out: Console) -> Locked:
    verifier = open_environment(args)
    if not (verifier.prefix / "conda-meta").is_dir():
        raise BadInput(f"{verifier.prefix} is a venv, which has no conda packages to export.")
    target = planning_target(statement(args), remembered=verifier.state.target)
    show_target(out, target)
    out.check(check := verifier.audit.check(target))
    if errors(check.findings):
        raise GpuError(*check.findings)
    out.report(check.findings)
    return lock_environment(verifier.audit.contents.inventory, verifier.state, target)


def _caveats(format_: str, locked: Locked) -> list[Finding]:
    found = []
    if format_ == "explicit" and (locked.pip or locked.variables):
        message = (
            "An explicit file holds only conda packages, not the pip section or the variables."
        )
        found.append(
            Finding("export-incomplete", message, "A bundle or a container holds them.", "warning")
        )
    urls = [record.url for record in locked.records]
    if any(redact(each) != each for each in (*urls, *locked.pip, *locked.variables.values())):
        fix = "Give them in ~/.netrc; for Docker, with `--secret id=netrc,src=$HOME/.netrc`."
        found.append(Finding("export-incomplete", "Credentials are left out.", fix, "warning"))
    if format_ in ("dockerfile", "apptainer") and any(url.startswith("file:") for url in urls):
        found.append(
            Finding(
                "export-incomplete",
                "Some packages come from a local folder, which the build must be able to read.",
                severity="warning",
            )
        )
    return found


def _bundle(out: Console, locked: Locked, path: Path) -> None:
    if locked.pip and locked.target.platform != context._native_subdir():
        raise BadInput(
            f"The wheels of a bundle for {locked.target.platform} can only be gathered on that "
            "platform."
        )
    if locked.pip:
        with downloading(
            out, missing := [each for each in locked.records if not cache.unpacked(each)]
        ) as progress:
            cache.fill(missing, progress)
    with downloading(out, locked.records) as progress:
        write_bundle(
            locked, path, progress, lambda folder: gather_wheels(locked, folder, out.progress)
        )
