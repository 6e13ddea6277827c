"""conda's packages of CUDA itself, and of what goes with one toolkit.

conda_packages.tsv explains each role.
"""

from __future__ import annotations

import re

from . import table


def _with_role(role: str) -> tuple[str, ...]:
    return tuple(row["name"] for row in table("conda_packages") if row["role"] == role)


#: The toolkit packages that builds name in their constraints.
COMMON_TOOLKIT_PINS = _with_role("toolkit")
CHANNEL_TOOLKIT_PINS = _with_role("channel-toolkit")
#: Packages whose version is the toolkit's.
TOOLKIT_PINS = COMMON_TOOLKIT_PINS + CHANNEL_TOOLKIT_PINS
TOOLKIT_PARTS = _with_role("toolkit-part")
LATER_PARTS = _with_role("later-part")
LATER_PARTS_FROM = 12
#: Packages whose version can tell the toolkit.
TOOLKIT_SIGNS = frozenset(TOOLKIT_PINS + TOOLKIT_PARTS + LATER_PARTS)
SELECTORS = _with_role("selector")
CPU_SELECTORS = _with_role("cpu-selector")
COMPANIONS = _with_role("companion")
CUDNN = ("cudnn", "libcudnn")

_NVIDIA_PREFIXES = ("cuda", "libcu", "libnv", "libnpp", "nccl")
_CUDA_PART = re.compile(
    r"cuda($|-|toolkit)|cudnn|lib(cu(?!rl|ps|df|ml|graph)|nv|npp|magma)|nccl|magma"
)


def is_cuda_part(name: str) -> bool:
    """Whether a package is there for CUDA's sake, and so moves with the toolkit."""
    return name in (*TOOLKIT_PINS, *SELECTORS, *COMPANIONS) or bool(_CUDA_PART.match(name))


def has_no_cpu_builds(name: str) -> bool:
    """Whether a package that depends on the toolkit has no CPU builds to tell apart."""
    return name in (*TOOLKIT_PINS, *SELECTORS) or name.startswith(_NVIDIA_PREFIXES)
