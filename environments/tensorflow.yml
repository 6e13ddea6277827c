# conda gpu create --template tensorflow adds the CUDA pins for your GPU and driver.
name: tensorflow
channels:
  - conda-forge
dependencies:
  - tensorflow=*=*cuda*
