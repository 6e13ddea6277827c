"""Which of an environment's variables may stand in an export."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..system.credentials import is_secret_name, mask_secrets
from ..system.redact import has_secret_parameter, redact
from .model import Locked


def without_secret_variables(locked: Locked) -> Locked:
    withheld = withheld_variables(locked.variables)
    secrets = tuple(locked.variables[name] for name in withheld)
    return replace(
        locked, variables=public_variables(locked.variables), withheld=withheld, secrets=secrets
    )


def public_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """A secret is left out. A URL stays without its login, so that an index or a proxy is not
    swapped for the default one. Without a parameter it would not work, so it is left out.
    """
    return {name: redact(value) for name, value in variables.items() if not _is_secret(name, value)}


def withheld_variables(variables: Mapping[str, str]) -> tuple[str, ...]:
    """The names of those that are left out, or that lose a login."""
    public = public_variables(variables)
    return tuple(name for name, value in variables.items() if public.get(name) != value)


def _is_secret(name: str, value: str) -> bool:
    if is_secret_name(name) or has_secret_parameter(value):
        return True
    rest = " ".join(word for word in redact(value).split() if not _is_url(word))
    return mask_secrets(rest) != rest


def _is_url(word: str) -> bool:
    """`redact` judges these, but not the settings after a `;` in a database's address."""
    return "://" in word and ";" not in word
