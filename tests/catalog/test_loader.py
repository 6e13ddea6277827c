"""The user's own folder of entries, and what is said about a bad one."""

import pytest
from conda.base.context import reset_context
from hypothesis import given
from hypothesis import strategies as st
from support.channels import Channel

from conda_gpu.catalog.loader import catalog, read_entry
from conda_gpu.catalog.values import check_values
from conda_gpu.model.errors import BadInput

H100 = ("--gpu", "H100", "--driver", "580")
SOLVER = """
name = "solver"
kernels = ["solver"]

[[limits]]
package = "solver"
versions = ">=2"
code = "driver-too-new"
why = "hangs on drivers from 580 on"
from_branch = 580
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The user's folder, which this process reads too."""
    path = tmp_path / "entries"
    path.mkdir()
    monkeypatch.setenv("CONDA_PLUGINS_GPU_CATALOG", str(path))
    reset_context()
    catalog.cache_clear()
    yield path
    catalog.cache_clear()


def plan(gpu, channel, spec, **options):
    return gpu("create", "-n", "x", "--dry-run", "-c", channel, spec, *H100, **options)


def test_an_added_entry_steers_the_plan(gpu, folder, tmp_path):
    channel = Channel(tmp_path / "c").add("cuda-version 12.9")
    channel.add("solver 1.0 cuda129_0", "cuda-version 12.9")
    channel.add("solver 2.0 cuda129_0", "cuda-version 12.9")
    (folder / "solver.toml").write_text(SOLVER)
    said = plan(gpu, channel.write(), "solver").text
    assert "solver 1.0" in said
    assert "hangs on drivers from 580 on" in said


def test_an_entry_replaces_ours_of_the_same_name(gpu, folder, forge):
    plan(gpu, forge, "numba=0.62", status=1)
    (folder / "mine.toml").write_text('name = "numba"\nwrappers = ["numba"]\nbuilds = "jit"\n')
    assert "numba 0.62.1" in plan(gpu, forge, "numba=0.62").text


def test_a_bad_entry_is_bad_input_on_the_command_line(gpu, folder, forge):
    (folder / "broken.toml").write_text("name = 1")
    assert "broken.toml: `name` must be text" in plan(gpu, forge, "cupy", status=2).text


def test_our_other_entries_stay(folder):
    (folder / "solver.toml").write_text(SOLVER)
    assert {"solver", "cupy"} <= catalog().by_name.keys()


def test_only_toml_files_are_entries(folder):
    (folder / "notes.txt").write_text("not an entry")
    assert "notes" not in catalog().by_name


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name = ", "Invalid value"),
        ("", "`name` is missing"),
        ("name = 1", "`name` must be text"),
        ('name = "a"\nkernel = []', "the key `kernel` is unknown"),
        ('name = "a"\nkernels = "a"', "`kernels` must be a list"),
        ('name = "a"\nkernels = [1]', "`kernels` must be text"),
        ('name = "a"\nlinux_only = "yes"', "`linux_only` must be true or false"),
        ('name = "a"\nbuilds = "some"', "`builds` cannot be 'some'"),
        ('name = "a"\naliases = ["b"]', "`aliases` must be a table"),
        ('name = "a"\naliases = { b = 1 }', "`aliases.b` must be text"),
        ('name = "a"\nwheels = 1', "`wheels` must be a table"),
        ('name = "a"\n[wheels]\nname = "a"', "the key `wheels.name` is unknown"),
        ('name = "a"\n[[needs]]\npackage = "a"', "`needs.specs` is missing"),
        (SOLVER.replace("driver-too-new", "slow"), "`limits.code` cannot be 'slow'"),
        (SOLVER.replace("= 580", '= "580"'), "`limits.from_branch` must be a number"),
        ('name = "a"\none_build = "<<"', "`one_build` is '<<'"),
        (
            'name = "a"\n[[needs]]\npackage = "a"\nspecs = ["b"]\nbecause = "c"\ncuda = "12.0"',
            "cannot depend on the toolkit",
        ),
        ('name = "a"\nbase = "b"', "there is no project b"),
        ('name = "a"\nbackends = ["b"]', "there is no project b"),
        ("name = " + "[" * 5000, "entry.toml: "),
        ("# \udcfc", "not UTF-8"),
    ],
    ids=lambda value: ascii(value[-25:]),
)
def test_a_bad_entry_is_named_with_its_fault(folder, text, said):
    (folder / "entry.toml").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(BadInput) as raised:
        catalog()
    assert str(folder / "entry.toml") in str(raised.value)
    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('name = ""', "name"),
        ('name = "a"\naliases = { "a-gpu" = "nowhere" }', "aliases"),
        ('name = "a"\nptx_fails_on = "new"', "ptx_fails_on"),
        ('name = "a"\ndriver_compiles = ">=>"', "driver_compiles"),
        (SOLVER.replace(">=2", ">=>"), "versions"),
        (SOLVER + 'cuda = "twelve"', "cuda"),
        ('name = "a"\n[[needs]]\npackage = "a"\nspecs = ["b {version}"]', "specs"),
    ],
    ids=lambda value: ascii(value[-25:]),
)
def test_a_value_that_no_rule_could_read_is_named(tmp_path, text, key):
    path = tmp_path / "entry.toml"
    path.write_text(text)
    with pytest.raises((BadInput, ValueError), match=f"`[a-z.]*{key}"):
        check_values(read_entry(path))


def test_the_rules_can_read_every_value_of_ours():
    assert [check_values(project) for project in catalog().projects]


def test_a_missing_folder_is_named(folder):
    folder.rmdir()
    with pytest.raises(BadInput, match="which is not a folder"):
        catalog()


@given(
    st.sampled_from(["module", "kernels", "aliases", "wheels", "builds", "needs", "limits"]),
    st.sampled_from(["1", "1.5", "true", "[[]]", "[{}]", "[1]", "{ a = [] }", "2027-01-01"]),
)
def test_a_value_of_the_wrong_kind_names_its_key(tmp_path, key, value):
    path = tmp_path / "entry.toml"
    path.write_text(f'name = "a"\n{key} = {value}\n')
    with pytest.raises(BadInput, match=f"`{key}"):
        read_entry(path)
