# conda-gpu: pinned for Tesla V100 (7.0), driver 535 (CUDA 12.2) on linux-64
# conda-gpu: pinned for A100 (8.0) + Tesla T4 (7.5), driver 580 (CUDA 13.0) on linux-64
# conda-gpu: with --allow-cpu xgboost
# conda-gpu: with no GPU at hand: CONDA_OVERRIDE_CUDA=12.2 conda env create -f environment.yml
name: lab
channels: [conda-forge, nodefaults]
dependencies:
  - python
  - pip
  - cupy
  - xgboost=3
  - cuda-version=12.9  # conda-gpu
  - pip:
    - plain
variables:
  NOTE: kept
