# Written by lockgen. To change it, edit the spec and run: lockgen solve env.toml
#
# Create the environment with any of:
#     lockgen install env.gpu.conda-lock.yml
#     mamba create -n env -f env.gpu.conda-lock.yml
#     micromamba create -n env -f env.gpu.conda-lock.yml
#     conda-lock install -n env env.gpu.conda-lock.yml
# Do not use `conda env create`: it can skip the wheels and still report success.
# mamba installs nothing on a platform other than linux-64.
# Only lockgen sets the variables under "env" below.
version: 1
metadata:
  content_hash:
    linux-64: 2d145b322695351cf00998b0fa3fc6884d51157ca2e6332ad4df820884f95366
  channels:
  - url: http://127.0.0.1:41553/channel
    used_env_vars: []
  platforms:
  - linux-64
  sources:
  - env.toml
  custom_metadata:
    created_by: lockgen
    lockgen.format: '1'
    lockgen.name: env
    lockgen.linux-64: '{"env":{"MODE":"stored"},"inputs":{"channels":"7de5890ee35c","env":"b938578336b7","exclude-newer":"3016cc250c16","groups":"64bbccd78838","indexes":"ae9ef92e35d1","overrides":"d775a53b9839","sources":"d67536c0537c"},"requested":["app>=1","native","pure","remote"],"requested_conda":["hierarchy 3.*"],"target":{"cuda":"12.4","glibc":"2.28","metal":false,"name":"gpu","platform":"linux-64","require_gpu":true}}'
    lockgen.linux-64.conda.hierarchy: '{"provides":{"tabular":"3.9"}}'
    lockgen.linux-64.conda.pip: '{"provides":{"pip":"24.0"}}'
    lockgen.linux-64.pip.app: '{"needs_extras":["lib[fast]"]}'
    lockgen.linux-64.pip.lib: '{"extras":{"lib[fast]":["dep>=1"]}}'
    lockgen.linux-64.pip.pure: '{"build_requires":[{"name":"setuptools","sha256":"824ca825600b7c0dab005ad4d604191afc6b20d4052718704417940a3780b808","url":"http://127.0.0.1:41553/index/files/setuptools-70.0-py3-none-any.whl","version":"70.0"}]}'
package:
- name: hierarchy
  version: '3.9'
  manager: conda
  platform: linux-64
  dependencies:
    python: ''
  url: http://127.0.0.1:41553/channel/noarch/hierarchy-3.9-0.conda
  hash:
    md5: 69e830911eca0f8795b49f425b9afab7
    sha256: b5605490adf3eafa941251ee90b6303bf79055b88532f8035c56824755a477a9
  category: main
  optional: false
- name: pip
  version: '24.0'
  manager: conda
  platform: linux-64
  dependencies:
    python: ''
  url: http://127.0.0.1:41553/channel/noarch/pip-24.0-0.conda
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
  url: http://127.0.0.1:41553/channel/linux-64/python-3.11.9-0.conda
  hash:
    md5: 1b75af4e59452f7b5cf563573704e590
    sha256: ec747b7b55052c2245375759dc7d802e4bd6e9ad376c9f21d685c039de90286e
  category: main
  optional: false
- name: app
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies:
    lib: '*'
    tabular: '*'
  url: http://127.0.0.1:41553/index/files/app-1.0-py3-none-any.whl
  hash:
    sha256: 99242ecd3c337c578fe950fc370133cddab80a348dd74ca7a78bbb6e42cb2113
  category: main
  optional: false
- name: dep
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:41553/index/files/dep-1.0-py3-none-any.whl
  hash:
    sha256: 7e13fb4857348524215ea7a88cb70715bf6975e90001d3988268e52bfd3bc537
  category: main
  optional: false
- name: lib
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies:
    dep: '>=1'
  url: http://127.0.0.1:41553/index/files/lib-1.0-py3-none-any.whl
  hash:
    sha256: 3efa9039621a6968c2b958b7e7d8c08b545851aafa453a24bd4533224b04bf31
  category: main
  optional: false
- name: native
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:41553/index/files/native-1.0-cp311-cp311-manylinux_2_17_x86_64.whl
  hash:
    sha256: d2e3169408fd5e6d4891c510fb99e425bef671786dd039d0cbfea2f0087fac42
  category: main
  optional: false
- name: pure
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:41553/index/files/pure-1.0.tar.gz
  hash:
    sha256: 9531e0d6c7841d061a647e69c9917f928616f3f21fe5a837a655b36a460eaa7a
  category: dev
  optional: true
- name: remote
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:41553/other/files/remote-1.0-py3-none-any.whl
  hash:
    sha256: a657acce16664b3362d3598f0e7c7b3fee72bef3dc356164f91ea7d1d695dbcb
  category: main
  optional: false
