"""How a node's answers cross a launcher, which may label, mix and split long lines."""

from __future__ import annotations

import base64
import json
import re
import uuid
import zlib
from collections import defaultdict
from typing import Any

_PIECE = re.compile(r"@conda-gpu (\w+) (\d+)/(\d+) ([\w=-]+) @")
_PIECE_SIZE = 600


def pack(value: object) -> str:
    """One word, which any shell passes on unchanged."""
    return base64.urlsafe_b64encode(zlib.compress(json.dumps(value).encode())).decode()


def unpack(word: str) -> Any:
    return json.loads(zlib.decompress(base64.urlsafe_b64decode(word)))


def lines_of(value: object) -> list[str]:
    word, name = pack(value), uuid.uuid4().hex
    pieces = [word[start : start + _PIECE_SIZE] for start in range(0, len(word), _PIECE_SIZE)]
    return [
        f"@conda-gpu {name} {number}/{len(pieces)} {piece} @" for number, piece in enumerate(pieces)
    ]


def messages_in(output: str) -> list[Any]:
    """The messages that arrived whole."""
    pieces: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for name, number, count, piece in _PIECE.findall(output):
        pieces[name, int(count)][int(number)] = piece
    return [
        unpack("".join(each[n] for n in range(count)))
        for (_, count), each in pieces.items()
        if len(each) == count
    ]
