# Written by lockgen. To change it, edit the spec and run: lockgen solve env.toml
#
# Create the environment with any of:
#     lockgen install env.conda-lock.yml
#     mamba create -n env -f env.conda-lock.yml
#     micromamba create -n env -f env.conda-lock.yml
#     conda-lock install -n env env.conda-lock.yml
# Do not use `conda env create`: it can skip the wheels and still report success.
# mamba installs nothing on a platform other than linux-64.
# Only lockgen sets the variables under "env" below.
version: 1
metadata:
  content_hash:
    linux-64: 5bd8604312b0dec133a22d46700f62a7e6096b8c7aac803c662f788522dd8053
  channels:
  - url: http://127.0.0.1:37699/channel
    used_env_vars: []
  platforms:
  - linux-64
  sources:
  - env.toml
  custom_metadata:
    created_by: lockgen
    lockgen.format: '2'
    lockgen.name: env
    lockgen.linux-64: '{"env":{"DATA":"${HOME}/data","PLAIN":"$5"},"expand":["DATA"],"inputs":{"channels":"9765fe21425b","env":"facf4947ffa1","indexes":"a3f2381c8790"},"requested":["lib"],"target":{"glibc":"2.28","metal":false,"name":"linux-64","platform":"linux-64","require_gpu":true}}'
    lockgen.linux-64.rules: 68f148def8a4
    lockgen.linux-64.conda.pip: '{"provides":{"pip":"24.0"}}'
package:
- name: pip
  version: '24.0'
  manager: conda
  platform: linux-64
  dependencies:
    python: ''
  url: http://127.0.0.1:37699/channel/noarch/pip-24.0-0.conda
  hash:
    md5: 1dcf662e53b19616d66113c385b9955a
    sha256: c6a8911f15d7b1bbb51be0afdf89a5ba6342a71c6209e0ee7edf5dd04695a8bf
  category: main
  optional: false
- name: python
  version: 3.11.9
  manager: conda
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:37699/channel/linux-64/python-3.11.9-0.conda
  hash:
    md5: 1b75af4e59452f7b5cf563573704e590
    sha256: ec747b7b55052c2245375759dc7d802e4bd6e9ad376c9f21d685c039de90286e
  category: main
  optional: false
- name: lib
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:37699/index/files/lib-1.0-py3-none-any.whl
  hash:
    sha256: b3b78f275087dcc7ef81085ce9a53a75f95d7b6b424f4aeead7d5cc58fe7950b
  category: main
  optional: false
