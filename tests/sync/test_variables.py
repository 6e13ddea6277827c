"""The variable that points XLA at libdevice."""

from types import SimpleNamespace

from conftest import target

from conda_gpu.sync.variables import prefix_variables


def test_a_quoted_windows_path_has_no_backslash_for_xla_to_drop():
    lock = SimpleNamespace(
        conda_packages=[SimpleNamespace(name="cudatoolkit")],
        projects=["tensorflow"],
        target=target("A100:580", platform="win-64"),
    )
    flags = prefix_variables(lock, r"C:\Ada L\env")["XLA_FLAGS"]
    assert flags == '--xla_gpu_cuda_data_dir="C:/Ada L/env/Library"'
