"""Writing a plan's pins into an environment file, and starting a new one."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..conda_api.specs import MatchSpec
from ..manifest import header
from ..manifest.adding import with_pip_block
from ..manifest.convert import applied
from ..manifest.edit import Editor, last_node, scalar
from ..manifest.following import Followed, followed_by
from ..manifest.joining import by_name, joined
from ..manifest.read import Entry, EnvFile, parse_file
from ..manifest.specs import spec_text
from ..manifest.tree import Mapping as YamlMapping
from ..manifest.tree import resolved
from ..model.lock import Lock
from ..model.versions import Version
from ..system.files import Text
from ..system.redact import redact
from .files import ResolvedFile
from .sides import allowed_pythons


def new_file(path: Path, name: str | None, specs: Sequence[MatchSpec]) -> EnvFile:
    """Not yet on disk, and without channels, which `pinned` adds."""
    lines = [f"name: {scalar(name)}"] if name else []
    lines += ["dependencies:", *(f"  - {scalar(spec_text(spec))}" for spec in specs)]
    return parse_file(path, Text("\n".join(lines) + "\n"))


def with_specs(file: EnvFile, specs: Sequence[MatchSpec]) -> EnvFile:
    """The user's new specs. One with a version replaces the file's line for that package."""
    present = {spec.name: entry for entry, spec in file.user_specs.items()}
    editor = Editor(file)
    for spec in specs:
        if spec.name in present and not spec.is_name_only_spec:
            editor.replace(present.pop(spec.name), spec_text(spec))
            specs = [each for each in specs if each is not spec]
    added = [spec_text(spec) for spec in specs if spec.name not in present]
    editor.add(
        file.root, "dependencies", added, ours=False, after=last_node(file.conda, ours=False)
    )
    return editor.result()


def pinned(resolved: ResolvedFile, channels: Sequence[str], filename: str) -> EnvFile:
    """The file with our lines brought up to date. `channels` are added if it does not name them."""
    lock, file = resolved.lock, resolved.file
    follows, followed = header.read_header(file.text.content).follows, followed_by(file)
    python = _python_pins(lock, followed) if follows else []
    pins = _conda_pins(lock, file, python)
    file = _without_hidden_lines(file, pins)
    if followed.copied:
        file = with_pip_block(file)
    editor = Editor(file)
    named = {
        redact(name) for name in (*file.channel_names, *(entry.text for entry in file.channels))
    }
    editor.add(
        file.root,
        "channels",
        [each for each in dict.fromkeys(map(redact, channels)) if each not in named],
        ours=False,
    )
    _sync(editor, file.root, "dependencies", file.conda, list(pins.values()))
    if file.pip_blocks:
        block = file.pip_blocks[-1]
        lines = [*followed.copies, *map(redact, lock.pip_pins)]
        _sync(editor, block.holder, "pip", block.entries, lines)
    _sync_variables(editor, lock.variables)
    file = editor.result()
    recorded = header.Header(
        lock.target,
        lock.allow_cpu,
        lock.build_tools,
        repeated_constraints(file),
        replace(follows, digest=followed.digest) if follows else None,
    )
    return _with_header(file, header.header_lines(recorded, filename))


def repeated_constraints(file: EnvFile) -> tuple[str, ...]:
    """What the user asks of the packages that we have a line for, in one spelling."""
    names = {spec.name for entry, spec in file.specs.items() if entry.ours}
    specs = (spec for spec in file.user_specs.values() if spec.name in names)
    return tuple(sorted({joined([spec], "") for spec in specs if not spec.is_name_only_spec}))


def python_pin(lock: Lock) -> str:
    """The Python that a plan's wheels were chosen for."""
    version = next(each.version for each in lock.conda_packages if each.name == "python")
    return f"python={Version.parse(version)}"


def _python_pins(lock: Lock, followed: Followed) -> list[str]:
    """A project's files need not name a Python, and plain conda would take the newest."""
    asked = [line.text for line in followed.python]
    has_python = any(each.name == "python" for each in lock.conda_packages)
    if has_python and len(allowed_pythons(lock.manifest)) > 1:
        return [*asked, python_pin(lock)]
    return asked


def _conda_pins(lock: Lock, file: EnvFile, more: Sequence[str]) -> dict[str, str]:
    """One line for each package, with the user's constraints, since some tools keep only one."""
    theirs = by_name(file.user_specs.values())
    builds = {each.name: each.build for each in lock.conda_packages}
    lines = {}
    for name, pins in by_name(map(MatchSpec, (*lock.pins, *more))).items():
        own = theirs.get(name, [])
        if len(own) == 1 and all(spec_text(pin) in lock.redundant_pins for pin in pins):
            continue
        lines[name] = joined([*own, *pins], builds.get(name, ""))
    return lines


def _without_hidden_lines(file: EnvFile, pinned_names: Container[str]) -> EnvFile:
    """Our lines go if the user's line for a pinned package follows one, and so come last anew."""
    ours = [entry for entry in file.conda if entry.ours]
    later = file.conda[file.conda.index(ours[0]) :] if ours else []
    if any(not entry.ours and file.specs[entry].name in pinned_names for entry in later):
        return applied(file, dict.fromkeys(ours))
    return file


def _sync(
    editor: Editor, holder: YamlMapping, key: str, entries: Sequence[Entry], pins: Sequence[str]
) -> None:
    """Our lines that still hold stay, the others are reused or go, and the rest follow them."""
    texts = {entry.text for entry in entries}
    missing = [pin for pin in dict.fromkeys(pins) if pin not in texts]
    for entry in entries:
        if entry.ours and entry.text not in pins:
            if missing:
                editor.replace(entry, missing.pop(0))
            else:
                editor.remove(entry)
    after = last_node(entries, ours=True) or last_node(entries, ours=False)
    editor.add(holder, key, missing, ours=True, after=after)


def _sync_variables(editor: Editor, variables: Mapping[str, str]) -> None:
    file = editor.file
    stale = [
        entry for name, entry in file.variables.items() if entry.ours and name not in variables
    ]
    for entry in stale:
        editor.remove(entry)
    for name, entry in file.variables.items():
        if entry.ours and variables.get(name, entry.text) != entry.text:
            editor.replace(entry, variables[name])
    if missing := {name: value for name, value in variables.items() if name not in file.variables}:
        editor.add_variables(missing)
    elif (
        stale
        and len(stale) == len(file.variables)
        and not getattr(resolved(file.root.values["variables"]), "flow", False)
    ):
        start = file.root.keys["variables"].start
        editor.splice(editor.line_start(start), editor.line_end(start), "")


def _with_header(file: EnvFile, lines: list[str]) -> EnvFile:
    editor, text = Editor(file), file.text.content
    old = list(header.LINES.finditer(text))
    new = "".join(line + editor.newline for line in lines)
    if [found[0].rstrip() for found in old] == lines:
        return file
    place = old[0].start() if old else editor.header_start()
    editor.splice(place, place, new)
    for found in old:
        editor.splice(found.start(), found.end(), "")
    return editor.result()
