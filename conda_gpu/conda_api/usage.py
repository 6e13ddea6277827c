"""conda's checks of its own use, and its progress bar."""

from __future__ import annotations

from conda.cli.common import check_non_admin, validate_subdir_config

__all__ = ["check_non_admin", "validate_subdir_config"]
