"""Commands for the user to paste: into a POSIX shell, or on Windows into cmd.exe or PowerShell."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterable

#: Neither of Windows' shells reads anything into these characters.
_PLAIN = r"\w+=:./\\-"
#: PowerShell splits an option at a dot or a colon, and Git's bash drops a bare backslash.
_BARE_ARGUMENT = re.compile(r"[\w-]+|[\w.][\w+=:./-]*")
#: Such a backslash would escape the quote after it, so it goes inside.
_NOT_PLAIN = re.compile(rf"(?:\\*[^{_PLAIN}])+")
#: What one of the shells acts on even between double quotes.
_ACTIVE = re.compile(r"[`\u201c-\u201e]|\$(?=[\w{($?^:])")
_CMD_VARIABLE = re.compile(r"(%[^%:]+)(?=%|:.*%)")


def command_line(words: Iterable[str]) -> str:
    """A program and its arguments."""
    program, *rest = words
    if sys.platform == "win32":
        return " ".join([windows_program(program), *map(windows_argument, rest)])
    return shlex.join([program, *rest])


def quoted(*words: object) -> str:
    """Arguments, with a space between them."""
    quote = windows_argument if sys.platform == "win32" else shlex.quote
    return " ".join(quote(str(each)) for each in words)


def how_to_unset(variable: str) -> str:
    """A sentence, without its full stop."""
    if sys.platform == "win32":
        return f'Run `set "{variable}="` in cmd.exe, or `$Env:{variable} = $null` in PowerShell'
    return f"Run `unset {variable}`"


def windows_program(path: str) -> str:
    """PowerShell does not run a word that starts with a quote."""
    return _quoted_in_parts(path)


def windows_argument(word: str) -> str:
    if _BARE_ARGUMENT.fullmatch(word):
        return word
    would_expand = _ACTIVE.search(word) or _CMD_VARIABLE.search(word)
    # PowerShell ends a word that starts with a quote at the next one.
    if would_expand and word[0] != "-" and not _NOT_PLAIN.match(word):
        return _quoted_in_parts(word)
    return _in_quotes(word)


def _quoted_in_parts(word: str) -> str:
    """A quote between `$` or `%` and a name makes both shells take them as text."""
    return _NOT_PLAIN.sub(lambda found: _in_quotes(found[0]), word)


def _in_quotes(text: str) -> str:
    """A backtick disarms what either shell would still act on. Only PowerShell then drops it."""
    text = _ACTIVE.sub(r"`\g<0>", text)
    text = _CMD_VARIABLE.sub(r"\1`", text)
    text = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)
    return '"' + text.replace('"', '""') + '"'
