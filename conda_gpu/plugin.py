"""conda's hooks. Every conda command imports this module, so it imports next to nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from conda.common.configuration import PrimitiveParameter
from conda.plugins import hookimpl
from conda.plugins.types import CondaSetting, CondaSubcommand

from .settings import SETTINGS


def _main(argv: Sequence[str]) -> int:
    from .cli.main import main

    return main(argv)


@hookimpl  # type: ignore[untyped-decorator]
def conda_subcommands() -> Iterator[CondaSubcommand]:
    # With no parser given here, conda hands over the raw arguments and builds nothing for us.
    yield CondaSubcommand(
        name="gpu",
        summary="Create and check environments that compute on an NVIDIA GPU.",
        action=_main,
    )


@hookimpl  # type: ignore[untyped-decorator]
def conda_settings() -> Iterator[CondaSetting]:
    for name, (default, description) in SETTINGS.items():
        yield CondaSetting(name, description, PrimitiveParameter(default, type(default)))
