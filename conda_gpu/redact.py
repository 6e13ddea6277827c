"""Keeps channel and index credentials out of everything that is printed or written."""

from __future__ import annotations

import re

_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
_TOKEN = re.compile(
    r"(?<![^\s'\"`=(\[,])((?:[\w+]+://[^/\s]+|[\w.-]+\.[\w:-]+)[^\s]{0,200}?)/t/[^/\s]+(?=/)"
)
#: A user for ssh, or references to variables, which conda and pip fill in.
_NO_SECRET = re.compile(r"git@|(?:[\w${}]*:)?\$\{\w+\}@")
#: A local path, a variable, or an index that files its packages by their first letter.
_NO_TOKEN = re.compile(r"^file:|/t/\$|/packages/[\w.]+/t/")
_SIGNED = re.compile(r"(?i)([?&](?:[\w-]*(?:token|key|signature|password|secret)|sig)=)[^&\s'\"]+")


def redact(text: str) -> str:
    """The text without passwords and tokens in its URLs."""
    text = _USERINFO.sub(lambda found: found[0] if _NO_SECRET.fullmatch(found[0]) else "", text)
    if "/t/" in text:
        text = _TOKEN.sub(_without_token, text)
    return _SIGNED.sub(r"\1...", text)


def _without_token(found: re.Match[str]) -> str:
    return found[0] if _NO_TOKEN.search(found[0]) else found[1]
