# conda-gpu: pinned for Tesla V100 (7.0), driver 535 (CUDA 12.2) on linux-64
# conda-gpu: with no GPU at hand: CONDA_OVERRIDE_CUDA=12.2 conda env create -f wheels.yml
name: wheels
channels: [stub, nodefaults]
dependencies:
  - python
  - pip
  - python>=3.10,<3.15  # conda-gpu
  - pip:
    - torch
    - --extra-index-url file:///srv/whl/cu126  # conda-gpu
    - torch==2.14.1+cu126  # conda-gpu
