"""Runs a command, and turns whatever ends it into findings and an exit status."""

from __future__ import annotations

import contextlib
import errno
import gc
import importlib
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence

from conda import CondaError, CondaMultiError
from conda import __version__ as conda_version
from conda.base.context import context
from conda.exceptions import CondaSignalInterrupt, CondaSystemExit

from ..errors import GpuError
from ..findings import Finding, errors
from ..redact import redact
from ..rules.cuda import Version
from .console import Console
from .parser import build_parser

OLDEST_CONDA = Version(26, 5)
_INTERRUPTED = 130
_CONDA_CODES = {
    "ChannelDenied": "channel-denied",
    "ChannelNotAllowed": "channel-denied",
    "EnvironmentIsFrozenError": "frozen",
    "NoSpaceLeftError": "disk-full",
    "CondaHTTPError": "download-failed",
    "ChecksumMismatchError": "download-failed",
    "LinkError": "link-failed",
}
_BAD_INPUT = (
    "CondaValueError",
    "EnvironmentNameNotFound",
    "EnvironmentLocationNotFound",
    "DirectoryNotACondaEnvironmentError",
)


def main(argv: Sequence[str]) -> int:
    out = Console(bool(context.json) or "--json" in argv)
    try:
        # With --json, whatever conda or another plugin prints must stay off standard output.
        with (
            contextlib.redirect_stdout(sys.stderr if out.json else sys.stdout),
            _process_settings(),
        ):
            status = _run(argv, out)
    except SystemExit as done:  # --help and --version; also conda's "no" to a question
        if not isinstance(done, CondaSystemExit):
            return int(done.code or 0)
        status = int(bool(errors(out.findings)))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (KeyboardInterrupt, Exception) as error:
        if context.verbose:
            out.line("".join(traceback.format_exception(error)), sys.stderr)
        findings, status = _explained(error)
        out.findings = [each for each in out.findings if each not in findings]
        out.report(findings, sys.stderr)
        out.findings.sort(key=lambda each: each not in findings or out.keep_order)
    out.finish(status)
    return status


def _run(argv: Sequence[str], out: Console) -> int:
    parser = build_parser()
    args = parser.parse_args(argv)
    if not args.command:
        parser.print_help()
        return 0
    if Version.parse(conda_version) < OLDEST_CONDA:
        message = f"conda-gpu needs conda {OLDEST_CONDA} or later, and this is {conda_version}."
        raise GpuError(
            Finding(
                "conda-too-old",
                message,
                "Update conda, or install conda-gpu in an environment of its own.",
            )
        )
    if out.json:
        args.json = args.quiet = args.yes = True  # as in conda, which asks nothing with --json
    context.__init__(argparse_args=args)
    out.quiet = bool(context.quiet)
    return int(importlib.import_module(f".{args.command}", __package__).run(args, out))


@contextlib.contextmanager
def _process_settings() -> Iterator[None]:
    """Treat a polite kill like Ctrl-C, so that work is undone, and keep credentials out of logs."""
    names = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {
        name: signal.signal(name, signal.default_int_handler)
        for name in names
        if signal.getsignal(name) == signal.SIG_DFL
    }
    make_record = logging.getLogRecordFactory()

    def redacted(*arguments: object, **more: object) -> logging.LogRecord:
        record = make_record(*arguments, **more)
        record.msg, record.args = redact(record.getMessage()), None
        return record

    logging.setLogRecordFactory(redacted)
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)  # an index is many small objects, and collecting them costs a tenth
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        logging.setLogRecordFactory(make_record)
        for name, handler in before.items():
            signal.signal(name, handler)


def _explained(error: BaseException) -> tuple[Sequence[Finding], int]:
    while isinstance(error, CondaMultiError):
        error = next(iter(error.errors))
    if isinstance(error, GpuError):
        return error.findings, error.return_code
    if isinstance(error, KeyboardInterrupt | CondaSignalInterrupt):
        return [
            Finding("interrupted", "Interrupted. Unfinished changes were undone.")
        ], _INTERRUPTED
    text = " ".join(str(error).split())[:800]
    if getattr(error, "errno", None) == errno.ENOSPC or os.strerror(errno.ENOSPC) in text:
        return [
            Finding(
                "disk-full",
                f"The disk is full: {text}",
                "Free some space, as with `conda clean --all`, and run it again.",
            )
        ], 1
    kind = type(error).__name__
    if kind in _BAD_INPUT:
        return [Finding("bad-input", text)], 2
    if isinstance(error, CondaError):
        return [Finding(_CONDA_CODES.get(kind, "conda-error"), text)], error.return_code
    if isinstance(error, OSError):
        return [Finding("system-error", f"{text}.")], 1
    # conda's own crash report would print the command line, which may hold credentials.
    fix = "Please report this fault of conda-gpu, with the output of the same command and -v."
    return [Finding("internal-error", f"{kind}: {text}", fix)], 1
