import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conda.models.match_spec import MatchSpec
from conftest import installed
from ruamel.yaml import YAML
from support.channels import wheel
from support.server import serving

NASTY = "a'b\" $(touch pwned) `touch pwned` {{ x }} \\ %s"


@pytest.fixture
def export(gpu, shop, tmp_path):
    wheel(tmp_path / "work/wheels", "helper", "1.0", "inner")
    wheel(tmp_path / "work/wheels", "inner", "2.0")
    content = {
        "name": "lab",
        "channels": [shop],
        "dependencies": ["xgboost>=2", "cupy", {"pip": ["-f ./wheels", "helper"]}],
        "variables": {"NOTE": NASTY},
    }
    YAML().dump(content, Path("environment.yml"))
    return lambda kind, *arguments, **options: gpu(
        "export", "--format", kind, "--gpu", "A100", "--driver", "580", *arguments, **options
    )


def test_explicit_installs_with_plain_conda_and_no_gpu(export, conda, gpu, env):
    assert export("explicit", "--json").codes == ["export-incomplete"]
    assert all(
        re.search(r"#[\da-f]{64}$", line)
        for line in Path("explicit.txt").read_text().splitlines()
        if "://" in line
    )
    conda("create", "-y", "-n", "env", "--file", "explicit.txt")
    assert installed(env)["libxgboost"] == "2.9.0 cuda129_0"
    export("explicit", "-n", "env", status=2)
    export("explicit", "-n", "env", "-o", "again.txt")
    assert sorted(Path("again.txt").read_text().split()) == sorted(
        Path("explicit.txt").read_text().split()
    )
    gpu("export", "--format", "explicit", "-n", "env", "--gpu", "V100", "-o", "no.txt", status=1)


@pytest.mark.parametrize("kind", ["dockerfile", "apptainer"])
def test_container_steps_build_the_environment(export, tmp_path, kind):
    shown = export(kind, "-o", "recipe").text
    text = Path("recipe").read_text()
    assert ("--gpus all" if kind == "dockerfile" else "--nv") in shown
    assert "NVIDIA_DRIVER_CAPABILITIES" in text
    assert "nvidia/cuda" not in text
    if kind == "dockerfile":
        steps = [
            f"({each})"
            for each in re.findall(
                r"^RUN (?:--mount=\S+ )?(.*)", text.replace("\\\n", ""), re.MULTILINE
            )
        ]
    else:
        steps = [text.partition("%post\n")[2].partition("Bootstrap:")[0]]
    root = tmp_path / "root"
    shutil.copytree(".", root / "opt/src")
    script = re.sub(
        r"/opt/(?=env|src)|/tmp/(?=conda-gpu)", lambda found: f"{root}{found[0]}", "\n".join(steps)
    )
    subprocess.run(
        ["sh", "-ec", f'PATH="{Path(sys.executable).parent}:$PATH"\n{script}'], check=True
    )
    code = "import helper, os; print(os.environ['NOTE'], os.environ['ACTIVATED'])"
    assert (
        subprocess.check_output(
            [root / "opt/env/bin/conda-gpu-entry", "python", "-c", code], text=True
        )
        == f"{NASTY} yes\n"
    )
    assert not list(tmp_path.rglob("pwned"))


def test_a_line_break_cannot_start_a_command(export):
    Path("e.yml").write_text(
        Path("environment.yml").read_text().partition("variables")[0]
        + 'variables: {A: "x\\nRUN evil"}'
    )
    assert "line break" in export("dockerfile", "-f", "e.yml", status=2).text


def test_anaconda_project(export):
    export("anaconda-project")
    project = YAML().load(Path("anaconda-project.yml"))
    specs = [each for each in project["packages"] if isinstance(each, str)]
    assert len({MatchSpec(each).name for each in specs}) == len(specs)
    assert ("xgboost=2.9.0=*cuda*" in specs, [each for each in specs if " " in each]) == (True, [])
    assert (project["platforms"], project["variables"]) == (
        ["linux-64"],
        {"NOTE": {"default": NASTY}},
    )


def test_a_bundle_installs_elsewhere_and_is_checked(export, gpu, conda, tmp_path, monkeypatch):
    export("bundle")
    moved = Path(shutil.move("bundle", tmp_path / "usb stick"))
    shutil.rmtree("wheels")
    monkeypatch.setenv("CONDA_PKGS_DIRS", str(tmp_path / "empty"))
    gpu("create", "-y", "-f", moved, "--offline")
    assert (
        conda(
            "run",
            "-n",
            "lab",
            "python",
            "-c",
            "import inner, os; print(os.environ['CONDA_DEFAULT_ENV'])",
        ).out.strip()
        == "lab"
    )
    assert (
        gpu("create", "-n", "old", "-f", moved, "--gpu", "K80", "--json", status=1).codes[0]
        == "gpu-too-old"
    )
    monkeypatch.chdir(moved)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], check=True)
    conda(
        "create",
        "-y",
        "--offline",
        "-n",
        "plain",
        "--file",
        "explicit.txt",
        CONDA_PKGS_DIRS=tmp_path / "empty2",
    )
    conda("run", "-n", "plain", "python", "-m", "pip", "install", "-r", "requirements.txt")
    assert installed(tmp_path / "envs/plain") == installed(tmp_path / "envs/lab")
    next(moved.glob("wheels/inner*")).write_text("damaged")
    assert (
        "inner-2.0-py3-none-any.whl is damaged"
        in gpu("create", "-n", "x", "-f", ".", status=2).text
    )


def test_a_bundle_resumes(gpu, shop):
    with serving(shop) as server:
        arguments = ("export", "--format", "bundle", "-c", server.url, "xgboost", "--gpu", "A100")
        server.faults["cuda-version"] = [404]
        gpu(*arguments, status=1, CONDA_FETCH_THREADS=1)
        assert not Path("bundle").exists()
        gpu(*arguments)
    assert sum("libxgboost" in path for path, _ in server.seen) == 1
