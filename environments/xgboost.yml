# conda gpu create --template xgboost adds the CUDA pins for your GPU and driver.
name: xgboost
channels:
  - conda-forge
dependencies:
  - xgboost=*=*cuda*
  - libxgboost=*=*cuda*
