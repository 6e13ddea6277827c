"""A bundle's wheels are the lock's own files, and its source packages are built as by `create`."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import extensions, lock_files, wheel_worlds
from support.channels import PYTHON, Channel, wheel
from support.exporting import change_file, exporter, holding, project
from support.server import serving
from support.wheel_worlds import environment_file

from conda_gpu.export.packing import pack_wheel
from conda_gpu.resolve.wheels import uv
from conda_gpu.sync.owners import read_owners


@pytest.fixture
def export(gpu, shop):
    return exporter(gpu, shop)


@pytest.fixture
def index(export, tmp_path):
    """The file asks for one large wheel on a server."""
    noise = hashlib.shake_128(b"").digest(2**20)
    made = wheel(tmp_path / "served/big", "big", "1.0", files={"big/data": noise})
    with serving(tmp_path / "served") as server:
        server.wheel = made
        change_file([f"-i {server.url}", "big"])
        export("dockerfile")  # it is judged now, so that later plans do not read it
        server.seen.clear()
        yield server


def bundled():
    return sorted(os.listdir("bundle/wheels"))


def own_requests(server):
    """How much of a wheel each of conda-gpu's requests got. uv reads its metadata."""
    ours = (each for each in server.sent if each[0].endswith(".whl") and "uv" not in each[1])
    return [size for _, _, size in ours if size > 2**17]


def locked(gpu):
    gpu("lock", "--gpu", "A100", "--driver", "580")


@pytest.mark.parametrize(
    ("platform", "tag"), [("win-64", "win_amd64"), ("linux-aarch64", "manylinux_2_17_aarch64")]
)
def test_a_bundle_is_made_for_another_platform(gpu, tmp_path, platform, tag):
    channel = Channel(tmp_path / "channel", platform).add("python 3.12.0", files={})
    channel.add("pip 25.0", "python", files={}).write()
    for each in (tag, "manylinux_2_17_x86_64"):
        wheel(tmp_path / "pypi/fast", "fast", "1.0", tag=f"cp312-cp312-{each}")
    environment_file("fast")
    target = ("--gpu", "A100", "--driver", "580", "--platform", platform)
    gpu("export", "--format", "bundle", "-c", channel.path, *target)
    assert bundled() == [f"fast-1.0-cp312-cp312-{tag}.whl"]
    shutil.rmtree(tmp_path / "pypi")
    shutil.rmtree(channel.path)
    gpu("create", "--dry-run", "--offline", "-f", "bundle", *target)


def test_a_source_package_for_another_platform_is_refused(gpu, tmp_path):
    channel = Channel(tmp_path / "channel", "win-64").add("python 3.12.0", files={})
    channel.add("pip 25.0", "python", files={}).write()
    project("tool", "tool")
    environment_file("./tool")
    arguments = ("-c", channel.path, "--cpu", "--platform", "win-64")
    shown = gpu("export", "--format", "bundle", *arguments, status=2).text
    assert "must be built from source, which this machine cannot do for win-64" in shown
    assert not Path("bundle.partial").exists()


def test_ready_wheels_take_no_environment(export, tmp_path):
    export("bundle")
    assert not list((tmp_path / "pkgs").glob("python-*"))


def test_a_download_that_is_cut_off_goes_on(export, gpu, index):
    locked(gpu)
    index.faults[".whl"] = ["drop"]
    export("bundle")
    assert own_requests(index)[-1] < 2**19
    assert Path("bundle/wheels", index.wheel.name).read_bytes() == index.wheel.read_bytes()


def test_a_wheel_that_has_arrived_is_not_fetched_again(export, gpu, index):
    wheel_worlds.project(Path("tool"), building="assert not pathlib.Path('../fail').exists()")
    change_file([f"-i {index.url}", "big", "./tool"])
    locked(gpu)
    Path("fail").touch()
    assert export("bundle", "--json", status=1).codes[0] == "pip-failed"
    Path("fail").unlink()
    export("bundle")
    assert len(own_requests(index)) == 1
    assert not Path("bundle.partial").exists()


def test_a_wheel_with_another_hash_is_refused(export, gpu, index):
    locked(gpu)
    index.faults[".whl"] = ["corrupt"] * 3
    assert "big 1.0 could not be fetched: it does not match" in export("bundle", status=1).text
    assert not Path("bundle").exists()


def test_a_wheel_that_cannot_be_read_from_afar_is_judged_once_it_is_here(export, tmp_path):
    wheel_worlds.add_gpu(tmp_path / "served", "fast 1.0", "80")
    wheel_worlds.add_gpu(tmp_path / "served", "fast 2.0", "90")
    with serving(tmp_path / "served", ranges=False) as server:
        change_file([f"-i {server.url}", "fast"])
        assert export("bundle", "--json").json["unchecked"] == []
    assert [name.split("-")[1] for name in bundled()] == ["1.0"]
    assert not Path("bundle.partial").exists()


def test_a_wheel_that_is_gone_is_named(export, gpu, index):
    locked(gpu)
    index.faults[".whl"] = [404]
    assert "big 1.0 could not be fetched: the server answered" in export("bundle", status=1).text


@pytest.mark.parametrize("giver", ["settings", "netrc"])
def test_a_private_index_is_read_with_pips_credentials(export, tmp_path, home, giver):
    wheel(tmp_path / "served/private", "private", "1.0")
    change_file(["private"])
    with serving(tmp_path / "served", password="SEKRET") as server:
        url = server.url.replace("//", "//user:SEKRET@")
        if giver == "netrc":
            url = server.url
            (home / ".netrc").write_text("machine 127.0.0.1 login user password SEKRET\n")
        export("bundle", PIP_INDEX_URL=url)
    assert bundled() == ["private-1.0-py3-none-any.whl"]
    assert holding("SEKRET", Path("bundle")) == []


def test_an_extension_is_built_as_create_builds_it(export, gpu, tmp_path):
    wheel_worlds.pypi(tmp_path / "pypi")
    extensions.extension("kernels", "torch", "plain", requires=["sentences"], more="import plain")
    change_file(["torch==2.10.0", "./kernels"])
    export("bundle")
    assert not any(name.startswith("plain") for name in bundled())
    shutil.rmtree(tmp_path / "pypi")
    gpu("create", "-y", "--offline", "-f", "bundle")
    seen = extensions.seen(tmp_path / "envs/lab")
    assert seen["version"] == "2.10.0"
    assert "/building/env/" in seen["torch"]
    assert seen["TORCH_CUDA_ARCH_LIST"] == "8.0"
    assert list(tmp_path.glob("envs/lab/lib/*/site-packages/sentences"))


def test_a_build_for_another_gpu_is_refused(export):
    library = wheel_worlds.library("90", "libcudart.so.13")
    wheel_worlds.project(Path("tool"), building=f"files = {{'tool/_C.so': {library!r}}}")
    change_file(["./tool"])
    assert "tool" in export("bundle", status=1).text
    assert not Path("bundle").exists()


def test_a_lock_whose_channel_has_no_index(gpu, shop, tmp_path):
    channel = shutil.copytree(shop, tmp_path / "channel")
    lock = lock_files.explicit(lock_files.records(channel, "tool-1.0-0"))
    for index in channel.glob("*/repodata.json"):
        index.unlink()
    gpu("export", "--format", "bundle", "-f", lock, "--cpu")
    listed = json.loads(Path("bundle/channel/linux-64/repodata.json").read_text())["packages"]
    assert listed["tool-1.0-0.tar.bz2"]["version"] == "1.0"
    gpu("create", "-y", "-n", "env", "--offline", "-f", "bundle")


NAMES = st.text("ab,_ é", min_size=1, max_size=4).filter(lambda name: name == name.strip())


@settings(max_examples=8)
@given(st.dictionaries(NAMES, st.binary(max_size=9), max_size=3), st.sampled_from(["env", "a b"]))
def test_an_installed_wheel_is_packed_as_it_was(tmp_path_factory, modules, place):
    folder = tmp_path_factory.mktemp("packing").resolve()
    files = {f"kit/{name}.txt": data for name, data in modules.items()}
    files["kit/__init__.py"] = b""
    files["kit-1.0.data/scripts/plain"] = b"#!python\nprint()\n"
    files["kit-1.0.data/scripts/shell"] = b"#!/bin/sh\n"
    files["kit-1.0.data/data/share/kit/note"] = b"note"
    files["kit-1.0.dist-info/entry_points.txt"] = b"[console_scripts]\nkit = kit:main\n"
    original = with_valid_record(wheel(folder / "in", "kit", "1.0", files=files))
    python = folder / place / "bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(os.path.realpath(sys.executable))
    (folder / place / "pyvenv.cfg").write_text(f"home = {python.resolve().parent}\n")
    install = [uv.program(), "pip", "install", "-q", "--no-cache", "--no-index", original]
    subprocess.run([*install, f"--python={python}"], check=True)
    (owner,) = read_owners(folder / place, [f"lib/python{PYTHON}/site-packages/{RECORD}"])
    packed = pack_wheel(folder / place, owner, folder)
    assert packed.name == original.name
    assert members(packed) == members(original)


RECORD = "kit-1.0.dist-info/RECORD"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name != RECORD}


def with_valid_record(path):
    """A name may hold a comma."""
    files = members(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
        archive.writestr(RECORD, "".join(f'"{name}",,\n' for name in (*files, RECORD)))
    return path


def test_a_secret_is_asked_for_in_the_words_of_windows(gpu, tmp_path):
    channel = Channel(tmp_path / "channel", "win-64").add("python 3.12.0", files={})
    channel = channel.add("pip 25.0", "python", files={}).write()
    Path("environment.yml").write_text("dependencies: [python]\nvariables: {HF_TOKEN: SEKRET}\n")
    shown = gpu("export", "--format", "bundle", "-c", channel, "--cpu", "--platform", "win-64").text
    assert "run `set HF_TOKEN=...`" in shown
