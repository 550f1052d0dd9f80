{% set name = "Study" %}
{% set floor = "1.24" %}
package:
  name: {{ name|lower }}
  version: {{ GIT_DESCRIBE_TAG }}
build:
  script: {{ PYTHON }} -m pip install .  # [unix]
  script: build.bat  # [win]
requirements:
  build:
    - {{ compiler('c') }}
  host:
    - python 3.11
    - numpy >={{ floor }}
    - hdf5 {{ hdf5 }}
  run:
    {% for dependency in ["scipy", "tqdm"] %}
    - {{ dependency }}
    {% endfor %}
    - {{ pin_compatible('numpy') }}
    - appnope  # [osx]
    - nccl  # [cuda_compiler_version != "None"]
test:
  requires:
    - pytest
