# h5py against conda-forge's HDF5. lockgen supplies version, sdist_url and sdist_sha256.
schema_version: 1

package:
  name: h5py
  version: ${{ version }}

source:
  url: ${{ sdist_url }}
  sha256: ${{ sdist_sha256 }}

build:
  # These releases need a NumPy or a Cython that does not exist for the newer Pythons.
  skip:
    - match(version, "<3.2") and match(python, ">=3.12")
    - match(version, "<3.11") and match(python, ">=3.13")
  script:
    - export HDF5_DIR="$PREFIX" H5PY_SETUP_REQUIRES=0
    # h5py finds HDF5's version and features by loading the library, which a cross-build cannot do.
    - if: build_platform != target_platform
      then: |
        has() { grep -c "^#define $1 1" "$PREFIX/include/H5pubconf.h" || true; }
        HDF5_VERSION=$(sed -n 's/^#define H5_PACKAGE_VERSION "\([0-9]*\.[0-9]*\.[0-9]*\).*/\1/p' "$PREFIX/include/H5pubconf.h")
        export HDF5_VERSION H5PY_ROS3=$(has H5_HAVE_ROS3_VFD) H5PY_DIRECT_VFD=$(has H5_HAVE_DIRECT)
    # These releases load the library even when the variables above are set.
    - if: build_platform != target_platform and match(version, ">=3.2,<3.7")
      then: >-
        sed -i.old -e 's/h5_wrapper = HDF5LibWrapper(h5_lib)/pass/'
        -e "s/h5_wrapper.has_ros3_support()/bool($H5PY_ROS3)/" setup_configure.py
    # GCC 14 made errors of these warnings, which older releases have.
    - if: linux and match(version, "<3.12")
      then: export CFLAGS="$CFLAGS -Wno-error=incompatible-pointer-types -Wno-error=int-conversion"
    # Newer NumPys have these flags only under their longer names.
    - if: match(version, ">=3.11,<3.13")
      then: >-
        sed -i.old -E -e 's/NPY_CONTIGUOUS/NPY_C_CONTIGUOUS/g'
        -e 's/NPY_(C_CONTIGUOUS|FORCECAST|NOTSWAPPED|OWNDATA|WRITEABLE)/NPY_ARRAY_\1/g' h5py/_conv.pyx h5py/utils.pyx
    - ${{ PYTHON }} -m pip install . --no-deps --no-build-isolation -v

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ stdlib('c') }}
    - pkg-config
  host:
    - python
    - pip
    - packaging
    - pkgconfig
    - setuptools >=61
    - if: match(version, "<3.11")
      then: cython >=0.29.15,<1
    - if: match(version, ">=3.11,<3.14")
      then: cython >=0.29.31,<3.2
    - if: match(version, ">=3.14")
      then: cython >=3,<4
    # NumPy 1.24 removed numpy.typeDict and numpy.float, which these releases use.
    - if: match(version, "<3.2")
      then: numpy <1.24
    - if: match(version, ">=3.2,<3.11")
      then: numpy <2
    - if: match(version, ">=3.11")
      then: numpy
    # The setup.py of 2.10 ignores H5PY_SETUP_REQUIRES, and would try to download six.
    - if: match(version, "<3")
      then: [six, "hdf5 >=1.10,<1.11 nompi*"]
    - if: match(version, ">=3,<3.8")
      then: hdf5 >=1.10,<1.13 nompi*
    - if: match(version, ">=3.8,<3.16")
      then: hdf5 >=1.12,<2 nompi*
    - if: match(version, ">=3.16")
      then: hdf5 >=1.12 nompi*
  run:
    - python
    - numpy

tests:
  - python:
      imports: [h5py, h5py.h5z]
      pip_check: false
  - script: [python round_trip.py]
    files:
      recipe: [round_trip.py]

about:
  summary: Read and write HDF5 files from Python
  license: BSD-3-Clause
  license_file: LICENSE

extra:
  lockgen:
    versions: ">=2.10,<4"
