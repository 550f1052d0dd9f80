name: study
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - NumPy >= 1.24
  - numpy<2
  - "hdf5=1.14.3=nompi*"
  - conda-forge::h5py
  - mkl  # [linux64 or win]
  - tomli  # [py<311]
  - sel(osx): libcxx
  - pip
  - pip:
      - 'optax[test] >= 0.2'
      - uvloop  # [unix]
      - "colorama; sys_platform == 'win32'"
      - -f https://example.org/wheels.html
variables:
  RATIO: 0.50
  CC: gcc  # [linux]
  CC: clang  # [osx]
