# Python from conda, and the tested libraries from pip. In a clone:
#     conda env create -f deploy/environment.yml && conda activate glst
#     pip install -c constraints.txt ".[cluster]"        # for GPUs, ".[cluster,gpu]"
name: glst
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - jupyterlab
