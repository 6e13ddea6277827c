"""Shell commands that copy a pip section's sources into a build, and leave private files behind.

They filter while the container is built, so that a file added after the export is filtered too,
and so that Docker and Apptainer need no ignore file.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from .local import ARCHIVES, Context, PipInputs, Source
from .model import shell_word
from .private import holds_secret

#: Hidden files and folders are left out too, and so are environments.
_PRIVATE_FILES = (
    *("environment*.yml", "environment*.yaml", "*.env", "_netrc", "condarc", "pip.conf", "pip.ini"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.keytab"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "kaggle.json", "client_secret*.json"),
    *("credentials", "credentials.json", "secrets", "secrets.json", "secrets.toml"),
    *("secrets.yml", "secrets.yaml", "token", "token.txt", "token.json"),
    *("dockerfile", "*.dockerfile", "apptainer.def", "*.sif"),
)
#: One shell command may not be longer than 128 kB.
_FILES_PER_STEP = 200
#: What editors and people add to the name of a copy.
_BACKUP = re.compile(r"(?:~|\.~\d+~|\.(?:bak|backup|old|orig|save)\d*)+$")


def files_with_credentials(inputs: PipInputs, secrets: Sequence[str]) -> list[Path]:
    """Files of the projects that are private, though the copying step would take them."""
    projects = (source.path for source in inputs.sources if source.kind != "links")
    found = {path for project in projects for path in _copied_files(project)}
    return sorted(
        path
        for path in found
        if _is_private_name(_BACKUP.sub("", path.name)) or holds_secret(path, secrets)
    )


def _copied_files(project: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(project):
        folders[:] = [name for name in folders if not _is_private_folder(Path(parent, name))]
        yield from (Path(parent, name) for name in files if not _is_private_name(name))


def _is_private_folder(path: Path) -> bool:
    is_environment = os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta")
    return path.name.startswith(".") or is_environment


def _is_private_name(name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in (".*", *_PRIVATE_FILES))


def copy_step(
    source: Source, context: Context, private: Sequence[Path], origin: str, root: str
) -> str:
    """`origin` and `root` are shell words: where the context and the container's `/` lie."""
    inside = shell_word(source.folder.relative_to(context.folder).as_posix())
    copy = f"{root}{shell_word(context.in_container(source.folder))}"
    return (
        f"mkdir -p {copy} && (cd {origin}/{inside} && find {_search(source, private)} \\\n"
        f"    -exec cp -Pf --parents -t {copy} {{}} +)"
    )


def package_steps(names: Sequence[str], context: Context, origin: str, root: str) -> list[str]:
    """For conda packages in one folder."""
    copy = f"{root}{shell_word(context.place)}"
    steps = []
    for start in range(0, len(names), _FILES_PER_STEP):
        words = " \\\n    ".join(
            shell_word(f"./{name}") for name in names[start : start + _FILES_PER_STEP]
        )
        steps.append(f"mkdir -p {copy} && (cd {origin} && cp -t {copy} \\\n    {words})")
    return steps


def _search(source: Source, private: Sequence[Path]) -> str:
    """The arguments of a `find` that runs in the source's folder."""
    path = source.path
    if source.is_file:
        return shell_word(f"./{path.name}")
    if source.kind == "links":
        names = " -o ".join(f"-name '*{suffix}'" for suffix in (*ARCHIVES, ".html"))
        return rf". -maxdepth 1 ! -type d \( {names} \)"
    tests = [
        r"\( -name '.*' -o -name __pycache__ \) -prune -o",
        r"-type d -exec test -e {}/pyvenv.cfg -o -e {}/conda-meta \; -prune -o",
        r"\( -type f -o -type l \)",
        *_in_rows([f"! -iname {shell_word(pattern)}" for pattern in _PRIVATE_FILES]),
        *(f"! -path {_exactly(each, path)}" for each in private if each.is_relative_to(path)),
    ]
    return " \\\n    ".join([". -mindepth 1", *tests])


def _in_rows(words: list[str], width: int = 4) -> list[str]:
    return [" ".join(words[start : start + width]) for start in range(0, len(words), width)]


def _exactly(path: Path, folder: Path) -> str:
    """A pattern of `find` for this one path."""
    relative = f"./{path.relative_to(folder).as_posix()}"
    return shell_word(re.sub(r"[\[\]*?\\]", r"\\\g<0>", relative))
