# conda gpu create --template jax adds the CUDA pins for your GPU and driver.
name: jax
channels:
  - conda-forge
dependencies:
  - jax
  - jaxlib=*=*cuda*
