"""Starting conda for one plugin's command."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from conda.base.context import context
from conda.cli.conda_argparse import generate_pre_parser
from conda.cli.main import init_loggers
from conda.exception_handler import conda_exception_handler


def run_subcommand(name: str, action: Callable[[Sequence[str]], int], argv: Sequence[str]) -> int:
    """As `conda NAME` does, but with no parsers for conda's other commands, which import much."""

    def run() -> int:
        options = list(takewhile(lambda word: word != "--", argv))
        given, _ = generate_pre_parser(add_help=False).parse_known_args(options)
        context.__init__(argparse_args=given)
        plugins = context.plugin_manager
        plugins.load_settings()
        if context.no_plugins:
            plugins.disable_external_plugins()
        init_loggers()
        plugins.invoke_pre_commands(name)
        status = action(argv)
        plugins.invoke_post_commands(name)
        return status

    return int(conda_exception_handler(run) or 0)
