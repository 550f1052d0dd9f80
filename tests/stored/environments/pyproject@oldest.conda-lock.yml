# Written by lockgen. To change it, edit the spec and run: lockgen solve pyproject.toml
#
# This lock needs lockgen: mamba and conda-lock can neither build a recipe nor follow a relative path.
#     lockgen install pyproject@oldest.conda-lock.yml
version: 1
metadata:
  content_hash:
    linux-64: ab6f6e4d3e7be965fc56827ca1590608e2d6e85118d3234b6fb10d12782fdb67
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
    lockgen.name: mine-oldest
    lockgen.environment: oldest
    lockgen.linux-64: '{"inputs":{"channels":"a489b95c30d4","indexes":"2cd4ecb02f84","resolution":"d810615b60b8","rules":"936e8c7340df","sources":"bec0e0f7360c"},"requested":["mine"],"rule_bounds":[{"optional":true,"requirement":"base>=1.0","rule":"learnt-base"}],"target":{"glibc":"2.28","metal":false,"name":"linux-64","platform":"linux-64","require_gpu":true}}'
    lockgen.linux-64.rules: c3ff65966e1e
    lockgen.linux-64.preferences: 97196cd8c414
    lockgen.linux-64.days: '[{"day":"2021-02-01","entry":"core 1.0","holds":["base"]}]'
    lockgen.linux-64.conda.pip: '{"provides":{"pip":"24.0"}}'
    lockgen.linux-64.pip.mine: '{"build_requires":[{"name":"backend","sha256":"5582d4299908f305e3d2b8d6f30349ad931e3b3ab2530b4c918dbe14fb8aba0d","url":"http://127.0.0.1:42745/index/files/backend-1.0-py3-none-any.whl","version":"1.0"}],"declared":"f0f7d059503c7455","editable":true,"requires_python":"==3.11.*"}'
package:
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
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:42745/index/files/base-1.0-py3-none-any.whl
  hash:
    sha256: 0f559423d31ced5cbc2187a41505e5c9b41c9e19d853670f9bb82deb190658c8
  category: main
  optional: false
- name: core
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies:
    base: '*'
  url: http://127.0.0.1:42745/index/files/core-1.0-py3-none-any.whl
  hash:
    sha256: 85ff57213bfd84acb93d6601776d121444eb409bd54fc2bdf004b0b4827bf22b
  category: main
  optional: false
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
