"""The reason that is given where uv finds no solution."""

import re

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support.wheel_worlds import add
from test_wheel_plans import cause, edits, versions
from test_wheel_plans import index as index
from test_wheel_plans import resolved as resolved

from conda_gpu.manifest.pip import PipLine
from conda_gpu.model.manifest import Line
from conda_gpu.resolve.wheels.account import mentioned

OLD_PYTHON = "cp39-cp39-manylinux_2_17_x86_64"
NEW_GLIBC = "cp312-cp312-manylinux_2_39_x86_64"


@pytest.fixture(autouse=True)
def glibc(monkeypatch):
    monkeypatch.setenv("CONDA_OVERRIDE_GLIBC", "2.28")


@pytest.mark.parametrize(
    ("tag", "code", "trouble"),
    [
        (OLD_PYTHON, "conflict", "has no build for Python 3.12"),
        (NEW_GLIBC, "glibc-too-old", "needs a newer glibc than 2.28"),
        ("cp312-cp312-win_amd64", "unsupported-platform", "has no build for linux-64"),
    ],
)
def test_one_obstacle_is_told_of_the_line(resolved, index, tag, code, trouble):
    add(index, "engine 1.0", tag=tag)
    found = cause(resolved("A100:580", "engine"))
    assert found.message == f"line 2: `engine` {trouble}."
    assert found.code == code


def test_a_limit_on_python_is_told_in_full(resolved, index):
    add(index, "engine 1.0", headers=["Requires-Python: >=3.12.90"])
    assert (
        "`engine` needs Python >=3.12.90, not 3.12."
        in cause(resolved("A100:580", "engine")).message
    )


@pytest.mark.parametrize(
    ("tag", "requires", "code", "reason"),
    [
        (NEW_GLIBC, (), "glibc-too-old", "needs a newer glibc"),
        ("py3-none-any", ("plain==9",), "package-not-found", "plain==9 has no such release"),
        ("py3-none-any", ("plain==1.0", "modern"), "conflict", "needs plain==1.0"),
    ],
)
def test_the_newest_release_gives_the_reason(resolved, index, tag, requires, code, reason):
    add(index, "modern 1.0", "plain==2.0")
    add(index, "engine 1.0", tag=OLD_PYTHON)
    add(index, "engine 2.0", *requires, tag=tag)
    found = cause(resolved("A100:580", "engine"))
    assert found.code == code
    assert reason in found.message


def test_another_python_is_still_taken_where_it_is_open(resolved, index):
    add(index, "engine 1.0", tag=OLD_PYTHON)
    add(index, "engine 2.0", tag=NEW_GLIBC)
    assert versions(resolved("A100:580", "engine", conda=()))["python"] == "3.9.0"


def test_a_conflict_is_not_blamed_on_python(resolved, index):
    add(index, "engine 1.0", tag=OLD_PYTHON)
    add(index, "engine 2.0", "plain==1.0")
    add(index, "engine 2.1", "plain==1.0")
    refusal = resolved("A100:580", "engine", "plain==2.0")
    assert "`engine` and `plain==2.0` cannot be installed together" in cause(refusal).message
    assert "engine>=2.0 needs plain==1.0" in cause(refusal).message
    assert edits(refusal) == {"plain==2.0": "plain==1.0"}


def test_a_requirement_with_a_gap_is_told_whole(resolved, index):
    add(index, "plain 2.5")
    add(index, "engine 1.0", "plain>=1,!=2.0,<3")
    found = cause(resolved("A100:580", "engine", "plain==2.0"))
    assert re.search(r"engine\S* needs plain\S*<2.0 or >2.0", found.message)


@seed(15)
@settings(max_examples=50, deadline=None)
@given(st.permutations(["engine", "engine-core", "ruamel-yaml", "plain"]), st.integers(1, 4))
def test_the_lines_at_fault_are_those_that_uv_says_are_required(names, count):
    lines = [PipLine(Line(name)) for name in sorted(names)]
    demands = " and ".join(f"{name}>=1" for name in names[:count])
    account = f"Because {names[-1]} depends on more and you require {demands}, we can conclude"
    assert [line.name for line in mentioned(account, lines)] == names[:count]
