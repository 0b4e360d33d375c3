# In a clone:  conda env create -f deploy/environment.yml && conda activate glst && pip install .
# pip then adds TensorFlow and whatever else is missing. For GPUs, also: pip install "tensorflow[and-cuda]"
name: glst
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - cryptography>=42
  - dask>=2025.5
  - dask-jobqueue>=0.9
  - jupyterlab
  - matplotlib-base>=3.10
  - netcdf4>=1.7
  - numba>=0.61
  - pyproj>=3.6
  - scikit-learn>=1.5
  - shapely>=2.1
  - xarray>=2025.10
  - zarr>=3.1.3
