"""The channels' records, fetched by conda and read one package name at a time."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any
from urllib.parse import urljoin, urlsplit

import rattler
from rattler.exceptions import InvalidMatchSpecError, InvalidVersionError

from ...conda_api.cache import PackageCacheData
from ...conda_api.context import ChannelPriority, context
from ...conda_api.errors import CondaError, failed_request
from ...conda_api.specs import Channel, MatchSpec, PackageRecord, VersionOrder, admits
from ...manifest.specs import spec_channel
from ...model.codes import Code
from ...model.errors import BadInput
from ...rules.builds import spec_name
from .index_file import IndexFile
from .repodata import fetch_index
from .shards import fetch_shards

GIVING_CREDENTIALS = (
    "For an environment, give the full URL with -c. In a file, write `${NAME}` in place of the "
    "secret, as in `https://HOST/t/${NAME}/CHANNEL`, and set that variable. A password can also go "
    "in ~/.netrc."
)
#: Servers hide a private channel behind any of these.
_REFUSALS = ("401", "403", "404")


class Build:
    """One record of a channel, or of an environment."""

    def __init__(self, name: str, source: Source | None, raw: dict[str, Any]) -> None:
        self.name, self.source, self.raw = name, source, raw
        self.version, self.build = str(raw["version"]), str(raw["build"])
        self.depends: Sequence[str] = raw.get("depends") or ()

    @cached_property
    def key(self) -> Any:
        """The form that rattler matches specs against."""
        number = self.raw.get("build_number") or 0
        build = _rattler_build(self.build)
        return rattler.PackageRecord(self.name, self.version, build, number, "noarch")

    @property
    def constrains(self) -> Sequence[str]:
        return self.raw.get("constrains") or ()

    @property
    def channel(self) -> str:
        return self.source.name if self.source else ""

    @property
    def checksum(self) -> str:
        return str(self.raw.get("sha256") or self.raw.get("md5") or "")

    @property
    def released(self) -> float:
        """In seconds. Channels give it in seconds or in milliseconds."""
        stamp = float(self.raw.get("timestamp") or 0)
        return stamp / 1000 if stamp > 1e11 else stamp

    @cached_property
    def order(self) -> Any:
        return VersionOrder(self.version)

    def satisfies(self, spec: MatchSpec) -> bool:
        """Whether it meets a user's spec, which may name a channel."""
        if (named := spec_channel(spec)) and self.source:
            wanted = Channel(named)
            urls = {url.rstrip("/") for url in wanted.base_urls if url}
            if self.source.channel.base_url not in urls and self.channel != wanted.canonical_name:
                return False
        return admits(spec, self.raw)


def _rattler_build(build: str) -> Any:
    """py-rattler takes a type of its own from 0.30 on, and a string before."""
    if build_string := getattr(rattler, "BuildString", None):
        return build_string.new_unchecked(build)
    return build


class Source:
    """One platform folder of one channel."""

    def __init__(self, url: str, priority: int) -> None:
        self.url, self.priority = url, priority
        self.channel = Channel(url)
        self.name = str(self.channel.canonical_name)
        self.base_url = f"{url}/"
        self._file: IndexFile | None = None
        self._shards: Any = None
        self._records: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)

    def open(self) -> None:
        with _reaching(self.name):
            path = fetch_index(self.channel, self.url)
        if not path.exists():
            self._open_package_cache()
            return
        with _reading(self.name):
            self._file = IndexFile(path)
            folder = _joined(self.base_url, self._file.layout.base_url).rstrip("/")
        public = self.channel.url(with_credentials=False)
        if folder != public and not folder.startswith("file:"):
            self.base_url = f"{folder}/"

    def _open_package_cache(self) -> None:
        """Offline and without an index, conda makes do with what it has downloaded."""
        for record in PackageCacheData.get_all_extracted_entries():
            if (record.channel.base_url, record.subdir) == (
                self.channel.base_url,
                self.channel.subdir,
            ):
                self._records[record.name][record.fn] = json.loads(record.json())

    def add_shards(self, shards: Any) -> None:
        self._shards, self.base_url = shards, shards.base_url
        for filename, record in shards.iter_records():
            self._records[record["name"]].setdefault(filename, record)

    def unfetched(self, name: str) -> bool:
        return self._shards is not None and name not in self._records and name in self._shards

    def load(self, name: str) -> list[Build]:
        """Roughly from old to new, in whatever order the index has them."""
        with _reading(self.name):
            records = self._file.records(name) if self._file else self._records.get(name, {})
            newer = sorted(each for each in records if each.endswith(".conda"))
            twins = {f"{each.removesuffix('.conda')}.tar.bz2" for each in newer}
            older = sorted(records.keys() - twins.union(newer))
            subdir = self.channel.subdir
            return [
                Build(name, self, {"subdir": subdir, **records[each], "fn": each})
                for each in (*older, *newer)
            ]

    def names(self) -> Iterable[str]:
        if self._file:
            return self._file.layout.offsets
        return self._shards.package_names if self._shards is not None else self._records


def _joined(url: str, reference: str) -> str:
    """`urljoin` for any scheme, such as s3."""
    scheme, _, rest = url.partition(":")
    return urlsplit(urljoin(rest, reference), scheme).geturl()


class Index:
    def __init__(self, channels: Sequence[str], platform: str, roots: Iterable[str]) -> None:
        self.channels = [Channel(name) for name in channels]
        names = list(dict.fromkeys(channel.canonical_name for channel in self.channels))
        ranked = context.channel_priority != ChannelPriority.DISABLED
        sources: dict[str, Source] = {}
        for channel in self.channels:
            bare = channel
            if channel.platform:
                bare = Channel(**{**channel.dump(), "platform": None})
            for url in bare.urls(with_credentials=True, subdirs=(platform, "noarch")):
                source = Source(url, names.index(channel.canonical_name) if ranked else 0)
                sources.setdefault(source.channel.url(with_credentials=False), source)
        self.sources = list(sources.values())
        self._builds: dict[str, list[Build]] = {}
        self._matches: dict[str, list[Build]] = {}
        if not (context.repodata_use_shards and self._fetch_shards(roots)):
            with ThreadPoolExecutor(context.repodata_threads or 8) as pool:
                list(pool.map(Source.open, self.sources))

    def _fetch_shards(self, roots: Iterable[str]) -> bool:
        with _reaching(*(source.name for source in self.sources)):
            by_url = {source.url: source.channel for source in self.sources}
            subset = fetch_shards(roots, by_url)
        for source in self.sources:
            if subset and source.url in subset:
                source.add_shards(subset[source.url])
        return subset is not None

    def builds(self, name: str) -> list[Build]:
        """Every record of a package, in the order of the channels."""
        if name not in self._builds:
            if any(source.unfetched(name) for source in self.sources):
                self._fetch_shards([name])
            self._builds[name] = [build for source in self.sources for build in source.load(name)]
        return self._builds[name]

    def matching(self, spec: str) -> list[Build]:
        """The records that meet a dependency."""
        if spec not in self._matches:
            self._matches[spec] = select(self.builds(spec_name(spec)), spec)
        return self._matches[spec]

    def names(self) -> set[str]:
        return {name for source in self.sources for name in source.names()}

    def adopt(self, record: PackageRecord) -> Build:
        """An installed record as a build. The channel supplies what a lock file leaves out."""
        own = {key: record.get(key, None) for key in _INSTALLED_FIELDS}
        own["noarch"] = record.noarch and record.noarch.value
        raw = {key: value for key, value in own.items() if value is not None}
        if not raw.get("timestamp") and (listed := self.listing(record)):
            raw |= {key: listed.raw[key] for key in _NOT_IN_LOCKS if key in listed.raw}
        source = Source(f"{record.channel.base_url or 'file:///unknown'}/{record.subdir}", -1)
        return Build(record.name, source, raw)

    def listing(self, record: PackageRecord) -> Build | None:
        """The channels' entry for the very file that a record came from."""
        sums = [(key, record.get(key, None)) for key in ("sha256", "md5")]
        for build in self.matching(f"{record.name} =={record.version}"):
            if any(value and build.raw.get(key) == value for key, value in sums):
                return build
        return None


_INSTALLED_FIELDS = (
    *("name", "version", "build", "build_number", "depends", "constrains"),
    *("fn", "url", "md5", "sha256", "subdir", "size", "timestamp"),
)
_NOT_IN_LOCKS = ("build_number", "constrains", "size", "timestamp")


def select(builds: list[Build], spec: str) -> list[Build]:
    """The builds that meet a dependency. One that cannot be read here is left to the solver."""
    matcher = _matcher(spec)
    if not matcher:
        return builds
    if versions := matcher.version:  # many builds share each version
        offered = {build.version for build in builds}
        fitting = {version for version in offered if _is_among(version, versions)}
        builds = [build for build in builds if build.version in fitting]
    if matcher.build or matcher.build_number:
        builds = [build for build in builds if matcher.matches(build.key)]
    return builds


def _is_among(version: str, versions: str) -> bool:
    try:
        return bool(_version_spec(versions).matches(_version(version)))
    except InvalidVersionError:
        return False


_version, _version_spec = cache(rattler.Version), cache(rattler.VersionSpec)


@cache
def _matcher(spec: str) -> Any:
    try:
        return rattler.MatchSpec(spec) if spec != spec_name(spec) else None
    except InvalidMatchSpecError:
        return None


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        reason = f"a record lacks {error}" if isinstance(error, KeyError) else error
        message = f"The index of channel {name} is damaged: {reason}."
        fix = "Run `conda clean --index-cache` and try again."
        raise BadInput(message, fix, Code.CHANNEL_UNREACHABLE) from error


@contextmanager
def _reaching(*names: str) -> Iterator[None]:
    try:
        yield
    except (CondaError, OSError) as error:
        url, status = failed_request(error)
        name = " or ".join(dict.fromkeys(names))
        if url and len(set(names)) > 1:
            name = Channel(url).canonical_name
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        if status == "000":
            reason = "the connection failed"
        elif status:
            reason = f"HTTP {status}"
        fix = "Check its name, your network and proxy settings, and its credentials."
        if status in _REFUSALS and not name.startswith(("file:", "/")):
            fix = (
                "Check its name and its credentials. The channels that conda-gpu saves hold no "
                f"credentials. {GIVING_CREDENTIALS}"
            )
        message = f"Channel {name} cannot be reached: {reason.rstrip('.')}."
        raise BadInput(message, fix, Code.CHANNEL_UNREACHABLE) from error
