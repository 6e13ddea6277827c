"""Activation scripts that add our constraints to UV_CONSTRAINT, after the user's own.

uv reads no settings from inside an environment, and a variable in conda's state would replace the
user's. Deactivation takes out our word alone, so what the user has set meanwhile stays.
"""

from __future__ import annotations

#: Sets THEIRS to the user's words, with a space on both sides of each.
_THEIRS_IN_CMD = """\
@setlocal EnableDelayedExpansion
@set "THEIRS= "
@if defined UV_CONSTRAINT set "THEIRS= !UV_CONSTRAINT! "
@set "THEIRS=%THEIRS: FILE = %"
"""
#: By suffix: the script that activates, and the one that deactivates. FILE is one plain word.
_SCRIPTS = {
    "sh": (
        """\
case " ${UV_CONSTRAINT:-} " in
  *" FILE "*) ;;
  *) export UV_CONSTRAINT="${UV_CONSTRAINT:+$UV_CONSTRAINT }FILE" ;;
esac
""",
        """\
case " ${UV_CONSTRAINT:-} " in
  " FILE ") unset UV_CONSTRAINT ;;
  " FILE "*) UV_CONSTRAINT="${UV_CONSTRAINT#"FILE "}" ;;
  *" FILE "*) UV_CONSTRAINT="${UV_CONSTRAINT%%" FILE"*}${UV_CONSTRAINT#*" FILE"}" ;;
esac
""",
    ),
    "fish": (
        """\
set -l theirs (string split -n ' ' -- "$UV_CONSTRAINT" | string match -v -- 'FILE')
set -gx UV_CONSTRAINT (string join ' ' -- $theirs 'FILE')
""",
        """\
set -l theirs (string split -n ' ' -- "$UV_CONSTRAINT" | string match -v -- 'FILE')
if set -q theirs[1]
    set -gx UV_CONSTRAINT "$theirs"
else if set -q UV_CONSTRAINT
    set -e UV_CONSTRAINT
end
""",
    ),
    "ps1": (
        """\
$Env:UV_CONSTRAINT = (@(-split "$Env:UV_CONSTRAINT") -ne '' -ne 'FILE') + 'FILE' -join ' '
""",
        """\
$Env:UV_CONSTRAINT = @(-split "$Env:UV_CONSTRAINT") -ne '' -ne 'FILE' -join ' '
if (-not $Env:UV_CONSTRAINT) { $Env:UV_CONSTRAINT = $null }
""",
    ),
    "bat": (
        _THEIRS_IN_CMD + '@endlocal & set "UV_CONSTRAINT=%THEIRS:~1%FILE"\n@exit /b 0\n',
        _THEIRS_IN_CMD + '@endlocal & set "UV_CONSTRAINT=%THEIRS:~1,-1%"\n@exit /b 0\n',
    ),
}
_PATH = "etc/conda/{step}.d/conda-gpu-uv.{suffix}"
_STEPS = ("activate", "deactivate")
PATHS = tuple(_PATH.format(step=step, suffix=suffix) for suffix in _SCRIPTS for step in _STEPS)


def scripts(location: str) -> dict[str, str]:
    """By path in the prefix."""
    found = {}
    for suffix, texts in _SCRIPTS.items():
        for step, text in zip(_STEPS, texts, strict=True):
            fill = _filled_for_cmd if suffix == "bat" else _filled
            found[_PATH.format(step=step, suffix=suffix)] = fill(text, location)
    return found


def _filled(script: str, location: str) -> str:
    return script.replace("FILE", location)


def _filled_for_cmd(script: str, location: str) -> str:
    """A URL may hold `%`, for which only a delayed expansion can search."""
    if "%" in location:
        script = script.replace("%THEIRS: FILE = %", "!THEIRS: FILE = !")
    return _filled(script, location.replace("%", "%%"))
