# conda gpu create --template numba adds the CUDA pins for your GPU and driver.
name: numba
channels:
  - conda-forge
dependencies:
  - numba
