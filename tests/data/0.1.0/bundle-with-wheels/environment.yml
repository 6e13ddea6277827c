# conda-gpu: pinned for Tesla V100 (7.0), driver 535 (CUDA 12.2) on linux-64
name: env
channels:
  - ./channel
dependencies:
  - python
  - pip
  - pip:
      - --no-index
      - --find-links wheels
      - plain==2.0
