# conda gpu create --template cupy adds the CUDA pins for your GPU and driver.
name: cupy
channels:
  - conda-forge
dependencies:
  - cupy
