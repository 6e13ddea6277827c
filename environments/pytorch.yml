# conda gpu create --template pytorch adds the CUDA pins for your GPU and driver.
name: pytorch
channels:
  - conda-forge
dependencies:
  - pytorch=*=*cuda*
