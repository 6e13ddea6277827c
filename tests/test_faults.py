"""After any fault the user's files are whole, nothing half-made looks finished, and a rerun
works.
"""

import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import command, installed, snapshot
from support.channels import Channel
from support.server import serving


@pytest.fixture(autouse=True)
def interruptible():
    """A shell's background job ignores SIGINT, and its children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def server(tmp_path):
    channel = Channel(tmp_path / "served/channel").add("small 1.0", files={"share/small": "1"})
    channel.add("large 1.0", "small", files={"share/large": os.urandom(2_000_000)}).write()
    with serving(tmp_path / "served") as running:
        running.create = ("create", "-y", "-c", f"{running.url}/channel", "--cpu", "large")
        yield running


def start(*arguments, **variables):
    return subprocess.Popen(
        command("gpu", *arguments),
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def survivors(home):
    """The processes that this test started, told by their HOME."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [int(path.parent.name)] * (f"HOME={home}\0".encode() in path.read_bytes())
        except OSError:
            continue
    return found


def downloads(server, name):
    return [part for path, part in server.seen if name in path]


@pytest.mark.parametrize("fault", [503, "drop", "corrupt"])
def test_a_passing_server_fault_is_retried(gpu, server, env, fault):
    server.faults["large"] = [fault]
    gpu(*server.create, "-n", "env")
    assert len((env / "share/large").read_bytes()) == 2_000_000
    assert bool(downloads(server, "large")[-1]) == (fault == "drop")


@pytest.mark.parametrize("fault", [503, 404, "corrupt"])
def test_a_lasting_server_fault(gpu, server, env, fault):
    server.faults["large"] = [fault] * 50
    assert (gpu(*server.create, "-n", "env", "--json", status=1).codes, env.exists()) == (
        ["download-failed"],
        False,
    )
    server.faults.clear()
    gpu(*server.create, "-n", "env")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopped_while_downloading(gpu, server, env, home, tmp_path, sent):
    server.faults["large"] = ["stall"]
    process = start(*server.create, "-n", "env")
    wait_for(
        lambda: (
            server.stalled.is_set()
            and (tmp_path / "pkgs/small-1.0-0").exists()
            and any(each.stat().st_size for each in tmp_path.glob("pkgs/*/large*.partial"))
        )
    )
    process.send_signal(sent)
    process.wait(30)
    wait_for(lambda: not survivors(home))
    assert not env.exists()
    gpu(*server.create, "-n", "env")
    assert (len(downloads(server, "small")), bool(downloads(server, "large")[-1])) == (1, True)


@pytest.mark.parametrize("verb", [("create", "--force"), ("install",)])
@pytest.mark.parametrize("stage", ["linking", "verifying"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_stopped_while_changing(create, gpu, conda, machine, shop, env, home, verb, stage, sent):
    machine("A100")
    create("tool")
    before = snapshot(env.parent)
    variables = (
        {"PAUSE": "60"}
        if stage == "linking"
        else {"FAKE_CUPY": "hang", "FAKE_LOG": str(home / "verifying")}
    )
    process = start(*verb, "-y", "-n", "env", "-c", shop, "cupy", "slow-script", **variables)
    wait_for((home / stage).exists)
    os.killpg(process.pid, sent)  # as a terminal or a scheduler would
    process.wait(30)
    wait_for(lambda: not survivors(home))
    if sent == signal.SIGKILL:
        assert gpu("verify", "-n", "env", "--json", status=2).codes == ["unfinished"]
        assert "was undone" in create("tool", status=2).text
    assert snapshot(env.parent) == before


def test_recovery_never_removes_what_the_user_made_since(create, conda, shop, env, home):
    process = start("create", "-y", "-n", "env", "-c", shop, "slow-script", "--cpu", PAUSE="60")
    wait_for((home / "linking").exists)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    shutil.rmtree(env)
    conda("create", "-y", "-n", "env", "-c", shop, "tool")
    assert (create("cupy", "--json", status=2).codes, list(installed(env))) == (
        ["prefix-in-use"],
        ["tool"],
    )


def test_two_creates_on_one_cache_beside_conda(server, tmp_path):
    plain = subprocess.Popen(
        command("create", "-yq", "-n", "c", "-c", f"{server.url}/channel", "large"),
        stdout=subprocess.DEVNULL,
    )
    processes = [start(*server.create, "-n", name) for name in "ab"]
    assert [each.wait(90) for each in (*processes, plain)] == [0, 0, 0], [
        each.stdout.read() for each in processes
    ]
    assert len({(tmp_path / "envs" / name / "share/large").read_bytes() for name in "abc"}) == 1


def test_two_creates_on_one_prefix(shop, env):
    processes = [
        start(
            "create",
            "-y",
            "-n",
            "env",
            "-c",
            shop,
            "--cpu",
            "slow-script",
            f"tool={version}",
            PAUSE="1",
        )
        for version in (1, 2)
    ]
    statuses = [each.wait(90) for each in processes]
    assert sorted(statuses) == [0, 2]
    assert installed(env)["tool"] == f"{statuses.index(0) + 1}.0 0"


def in_own_mounts(script):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    return subprocess.run(["unshare", "-rm", "bash", "-c", script], capture_output=True, text=True)


@pytest.mark.parametrize("folder", ["pkgs", "envs"])
def test_a_full_disk(server, tmp_path, folder):
    create = shlex.join(command("gpu", *server.create[:-1], "-n", "env"))
    script = (
        f"mount -t tmpfs -o size=1m none ../{folder}; {create} small && ! {create} large --force "
        "&& ls -A ../envs/env/share"
    )
    result = in_own_mounts(
        f"{script} && mount -o remount,size=20m ../{folder} && {create} large --force >/dev/null"
    )
    assert (result.returncode, result.stdout.split()[-1], "[disk-full]" in result.stderr) == (
        0,
        "small",
        True,
    ), result.stderr


def test_a_read_only_cache_is_read_and_the_next_one_written(gpu, server, tmp_path):
    gpu(*server.create[:-1], "small", "-n", "first")
    create = shlex.join(command("gpu", *server.create, "-n", "env"))
    result = in_own_mounts(
        f"mount --bind -o ro ../pkgs ../pkgs && CONDA_PKGS_DIRS={tmp_path}/pkgs,{tmp_path}/mine "
        f"{create}"
    )
    assert (
        result.returncode,
        len(downloads(server, "small")),
        (tmp_path / "mine/large-1.0-0").is_dir(),
    ) == (0, 1, True), result.stderr


def test_a_damaged_cache_entry_is_mended(gpu, server, env, tmp_path):
    gpu(*server.create, "-n", "first")
    (tmp_path / "pkgs/small-1.0-0/share/small").unlink()
    (tmp_path / "pkgs/small-1.0-0.tar.bz2").write_text("cut")
    assert gpu(*server.create, "-n", "env", "--json", status=1).codes == ["link-failed"]
    gpu(*server.create, "-n", "env")
    assert (env / "share/small").read_text() == "1"


def test_spaces_and_other_letters_in_paths(gpu, machine, shop, tmp_path):
    machine("A100")
    folder = tmp_path / "größe 模型"
    shutil.copytree(shop, folder / "my channel")
    result = gpu(
        "create",
        "-p",
        folder / "envé",
        "-c",
        folder / "my channel",
        "cupy",
        "--json",
        CONDA_PKGS_DIRS=folder / "pkgs",
    )
    assert result.json["gpu_verified"]
