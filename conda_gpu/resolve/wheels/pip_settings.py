"""The user's pip settings, which uv does not read: pip.conf, PIP_* and a section's options."""

from __future__ import annotations

import configparser
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ...conda_api import network
from ...manifest.pip import PipLine, local_path
from ...model.codes import Code
from ...model.errors import BadInput

CONFIG_NAME = "pip.ini" if sys.platform == "win32" else "pip.conf"
#: In an environment, the file that holds plain pip to the GPU builds. Our own plans may move those.
OWN_REQUIREMENTS = "etc/conda-gpu/pip.txt"
#: The settings that a pip section adds to. It replaces any other.
_LISTS = ("extra-index-url", "find-links", "trusted-host", "constraint", "only-binary", "no-binary")
_TRUE = ("1", "true", "t", "yes", "y", "on")
_FALSE = ("0", "false", "f", "no", "n", "off")
_NO_ISOLATION = "no-build-isolation"


@dataclass(frozen=True)
class PipSettings:
    """Its URLs may hold credentials."""

    #: By pip's long option names.
    values: tuple[tuple[str, tuple[str, ...]], ...]
    #: Where relative paths start.
    folder: Path

    def all(self, name: str) -> tuple[str, ...]:
        return dict(self.values).get(name, ())

    def one(self, name: str) -> str:
        return "".join(self.all(name)[-1:])

    def flag(self, name: str) -> bool:
        return self.one(name).lower() in _TRUE

    @property
    def offline(self) -> bool:
        return network.is_offline()

    @property
    def certificates(self) -> str:
        """A file or folder of authorities, where the user has named one to pip or conda."""
        variables = (os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
        return self.one("cert") or next(filter(None, variables), network.certificate_bundle())

    @property
    def proxies(self) -> dict[str, str]:
        """By scheme. The shell's own come before conda's."""
        if proxy := self.one("proxy"):
            return dict.fromkeys(("http", "https"), proxy if "://" in proxy else f"http://{proxy}")
        shell = {name.lower() for name in os.environ}
        return {
            name: url for name, url in network.proxies().items() if f"{name}_proxy" not in shell
        }

    def index_lines(self) -> list[str]:
        """Where to look, as lines of a requirements file."""
        lines = ["--no-index"] if self.flag("no-index") else []
        for name in () if lines else ("index-url", "extra-index-url"):
            lines += [f"--{name} {self.url_of(each)}" for each in self.all(name)]
        return lines + [f"--find-links {each}" for each in self.link_pages()]

    def with_index(self, url: str) -> PipSettings:
        if not url:
            return self
        values = {**dict(self.values), "extra-index-url": (*self.all("extra-index-url"), url)}
        return PipSettings(tuple(values.items()), self.folder)

    def link_pages(self) -> list[str]:
        """pip passes over a local one that is not there."""
        found = ((each, local_path(each, self.folder)) for each in self.all("find-links"))
        return [self.url_of(each) for each, path in found if not path or path.exists()]

    def url_of(self, location: str) -> str:
        path = local_path(location, self.folder)
        return path.absolute().as_uri() if path else location


def read_settings(lines: Iterable[PipLine], folder: Path, prefix: Path | None) -> PipSettings:
    """`prefix` is an existing environment, which may have a pip.conf of its own."""
    configured = {**configured_in_files(prefix), **_from_variables(os.environ)}
    values = {
        name: tuple(_anchored(name, each) for each in text.split()) if name in _LISTS else (text,)
        for name, text in configured.items()
        if text
    }
    # Outside a command line, pip takes this one's value for whether to isolate.
    if configured.get(_NO_ISOLATION, "").lower() in _FALSE:
        values[_NO_ISOLATION] = ("true",)
    else:
        values.pop(_NO_ISOLATION, None)
    for line in lines:
        option, value = line.option
        if not line.installs:
            name = option.lstrip("-")
            kept = values.get(name, ()) if name in (*_LISTS, "requirement") else ()
            values[name] = (*kept, value or "true")
    return PipSettings(tuple(values.items()), folder)


def _anchored(name: str, value: str) -> str:
    """A path in the settings does not start at the environment file's folder."""
    path = local_path(value, Path.cwd()) if name in ("find-links", "constraint") else None
    return str(path) if path else value


def _from_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """As in pip, an empty one leaves the files' value in force."""
    ours = {name: value for name, value in environ.items() if name.startswith("PIP_") and value}
    return {_normal(name.removeprefix("PIP_")): value for name, value in ours.items()}


def configured_in_files(prefix: Path | None) -> dict[str, str]:
    """The user's settings, without the one that conda-gpu leaves in an environment."""
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = _normal  # type: ignore[assignment,method-assign]
    for path in _files(prefix):
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            # The parser's own message would quote the line, which may hold a credential.
            message = f"pip's settings in {path} cannot be read."
            raise BadInput(message, "Check them with `pip config list`.", Code.BAD_FILE) from error
    sections = (name for name in ("global", "install") if parser.has_section(name))
    values = {name: value for section in sections for name, value in parser.items(section) if value}
    files = values.get("requirement", "").split()
    theirs = (each for each in files if not each.replace("\\", "/").endswith(OWN_REQUIREMENTS))
    return {**values, "requirement": " ".join(theirs)}


def _files(prefix: Path | None) -> list[Path]:
    """In pip's order, in which a later one wins."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    shared = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    folders = [*map(Path, shared.split(os.pathsep)), Path("/etc")]
    if not os.path.exists(named):
        legacy = Path.home() / ("pip" if sys.platform == "win32" else ".pip")
        folders += [legacy, platformdirs.user_config_path("pip", appauthor=False, roaming=True)]
    folders += [prefix] if prefix else []
    return [folder / CONFIG_NAME for folder in folders] + ([Path(named)] if named else [])


def _normal(name: str) -> str:
    spelt = name.lower().replace("_", "-").removeprefix("--")
    return {"default-timeout": "timeout", "pypi-url": "index-url"}.get(spelt, spelt)
