"""Only downloads, hashes and unpacks: `python floor.py EXPLICIT_FILE FOLDER`."""

import hashlib
import sys
from multiprocessing import Pool
from pathlib import Path

import requests
from conda_package_streaming.extract import extract


def fetch(line: str) -> None:
    url, _, expected = line.partition("#")
    path, digest = Path(sys.argv[2], url.rpartition("/")[2]), hashlib.sha256()
    with path.open("wb") as file:
        for block in requests.get(url, stream=True, timeout=60).iter_content(2**20):
            digest.update(block)
            file.write(block)
    assert digest.hexdigest() == expected
    extract(path, f"{path}.d")


def size(line: str) -> int:
    return int(requests.head(line.partition("#")[0], timeout=60).headers.get("content-length", 0))


if __name__ == "__main__":
    lines = [line for line in Path(sys.argv[1]).read_text().splitlines() if line.startswith("http")]
    Path(sys.argv[2]).mkdir()
    with Pool(4) as pool:
        sizes = dict(zip(lines, pool.map(size, lines), strict=True))
        pool.map(fetch, sorted(lines, key=sizes.get, reverse=True), chunksize=1)
