# trax with a patch that lets training resume from a checkpoint. An example of carrying a patch.
schema_version: 1

package:
  name: trax
  version: ${{ version }}

source:
  url: ${{ sdist_url }}
  sha256: ${{ sdist_sha256 }}
  patches:
    - resume-checkpoint.patch

build:
  script:
    - ${{ PYTHON }} -m pip install . --no-deps --no-build-isolation

requirements:
  host:
    - python
    - pip
    - setuptools
  # lockgen adds the requirements that the sdist declares, which wheels may meet.
  run:
    - python

tests:
  - script: [python resume_checkpoint.py]
    files:
      recipe: [resume_checkpoint.py]

about:
  summary: Deep learning with clear code and speed
  license: Apache-2.0

extra:
  lockgen:
    versions: "==1.4.1"
    opt-in: true
    notice: this build is patched so that a checkpoint resumes
