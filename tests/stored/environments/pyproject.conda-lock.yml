# Written by lockgen. To change it, edit the spec and run: lockgen solve pyproject.toml
#
# This lock needs lockgen: mamba and conda-lock can neither build a recipe nor follow a relative path.
#     lockgen install pyproject.conda-lock.yml
version: 1
metadata:
  content_hash:
    linux-64: 97ebdfd0b5c7eb2cff33caafc16aa80bf5c934a463f18696169225333462d8e5
  channels:
  - url: http://127.0.0.1:42745/channel
    used_env_vars: []
  platforms:
  - linux-64
  sources:
  - pyproject.toml
  custom_metadata:
    created_by: lockgen
    lockgen.format: '2'
    lockgen.name: mine
    lockgen.linux-64: '{"inputs":{"channels":"a489b95c30d4","groups":"22a2c8e9304b","indexes":"2cd4ecb02f84","sources":"bec0e0f7360c"},"requested":["fast","mine","opencv-python","opencv-python-headless","quick","torchcodec"],"target":{"glibc":"2.28","metal":false,"name":"linux-64","platform":"linux-64","require_gpu":true}}'
    lockgen.linux-64.rules: c3ff65966e1e
    lockgen.linux-64.preferences: 97196cd8c414
    lockgen.linux-64.family: fast
    lockgen.linux-64.conda.pip: '{"provides":{"pip":"24.0"}}'
    lockgen.linux-64.pip.mine: '{"build_requires":[{"name":"backend","sha256":"5582d4299908f305e3d2b8d6f30349ad931e3b3ab2530b4c918dbe14fb8aba0d","url":"http://127.0.0.1:42745/index/files/backend-1.0-py3-none-any.whl","version":"1.0"}],"declared":"f0f7d059503c7455","editable":true,"requires_python":"==3.11.*"}'
    lockgen.linux-64.pip.opencv-python: '{"rule_bounds":[{"optional":true,"requirement":"opencv-python-headless==4.10.0.84","rule":"one-cv2"},{"optional":true,"requirement":"opencv-python==4.10.0.84","rule":"one-cv2"}],"stands_for":{"opencv-python-headless":"4.10.0.84"}}'
    lockgen.linux-64.pip.torchcodec: '{"needs_conda":[{"optional":false,"requirement":"ffmpeg >=5,<10","rule":"torchcodec-ffmpeg"}],"rule_bounds":[{"optional":false,"requirement":"torch","rule":"torch-companions-from-one-source"},{"optional":true,"requirement":"torch==2.8.*","rule":"torchcodec-for-torch-2.8"}]}'
package:
- name: ffmpeg
  version: '7.1'
  manager: conda
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/channel/linux-64/ffmpeg-7.1-0.conda
  hash:
    md5: e0420b82c986a219f47139df5f96d958
    sha256: 01bfda49123d5330e714950dd882f88d48c2d2521bef0496b480893e2b6d4135
  category: media
  optional: true
- name: pip
  version: '24.0'
  manager: conda
  platform: linux-64
  dependencies:
    python: ''
  url: http://127.0.0.1:42745/channel/noarch/pip-24.0-0.conda
  hash:
    md5: 1dcf662e53b19616d66113c385b9955a
    sha256: c6a8911f15d7b1bbb51be0afdf89a5ba6342a71c6209e0ee7edf5dd04695a8bf
  category: main
  optional: false
- name: python
  version: 3.11.7
  manager: conda
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/channel/linux-64/python-3.11.7-0.conda
  hash:
    md5: 622097895e58eaf8ca62b01df1d273c5
    sha256: cc8848385d68f7ec444fc85072f17824aa2eaa460bac829f31e5aaf1eef47544
  category: main
  optional: false
- name: base
  version: '2.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/index/files/base-2.0-py3-none-any.whl
  hash:
    sha256: 215b53139a00c4eb37fec28502a4e16f69b99035e093eb6b774200f1987cc428
  category: main
  optional: false
- name: core
  version: '2.0'
  manager: pip
  platform: linux-64
  dependencies:
    base: '*'
  url: http://127.0.0.1:42745/index/files/core-2.0-py3-none-any.whl
  hash:
    sha256: 6219de1c180894a562c33894c6324241c7a6b69b338d5a8ae11f8d92094a85c9
  category: main
  optional: false
- name: fast
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/index/files/fast-1.0-py3-none-manylinux_2_17_x86_64.whl
  hash:
    sha256: ba88c173558bedc315d19a0a7a371b7703481fa1652b21c281c09f41e480552c
  category: media
  optional: true
- name: mine
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies:
    core: '>=1'
  url: .
  hash: {}
  category: main
  optional: false
- name: opencv-python
  version: 4.10.0.84
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/index/files/opencv_python-4.10.0.84-py3-none-any.whl
  hash:
    sha256: dc763281b0e73da5e3d011b756ea62b607bbd20e2f13ccdb1338dce5c960dadc
  category: media
  optional: true
- name: quick
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/index/files/quick-1.0-py3-none-manylinux_2_17_x86_64.whl
  hash:
    sha256: 780e8ffb6cd93caadcdc7194dd5dfc8d6ca3fab6a1a1d3450cbaf71e9e3fd513
  category: media
  optional: true
- name: torch
  version: 2.8.0
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/index/files/torch-2.8.0-py3-none-any.whl
  hash:
    sha256: 44fbe3432a0ce1d1fa0691d5ab314d382451fee4ce94ab88a749f9da6fb3cac6
  category: media
  optional: true
- name: torchcodec
  version: 0.7.0
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/index/files/torchcodec-0.7.0-py3-none-any.whl
  hash:
    sha256: e4962807ed4b29509232eb38e0f67d44cec156bea44427b9442230a349b5447e
  category: media
  optional: true
