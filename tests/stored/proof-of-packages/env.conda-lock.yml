# Written by lockgen. To change it, edit the spec and run: lockgen solve env.toml
#
# This lock needs lockgen: mamba and conda-lock can neither build a recipe nor follow a relative path.
#     lockgen install env.conda-lock.yml
version: 1
metadata:
  content_hash:
    linux-64: a70a3d7b72acc7f463756fa3f71147aab2509ec722341ee99c6219557c48f913
  channels:
  - url: http://127.0.0.1:45937/channel
    used_env_vars: []
  platforms:
  - linux-64
  sources:
  - env.toml
  custom_metadata:
    created_by: lockgen
    lockgen.format: '1'
    lockgen.name: env
    lockgen.linux-64: '{"inputs":{"channels":"3aa716b9152a","indexes":"da45a2ff2385","sources":"248e271b97c2"},"requested":["mine"],"target":{"glibc":"2.28","metal":false,"name":"linux-64","platform":"linux-64","require_gpu":true}}'
    lockgen.linux-64.rules: 5129394542b3
    lockgen.linux-64.proof: '{"checks":["import mine","verify.mine"],"packages":"9134656b4178196a"}'
    lockgen.linux-64.conda.pip: '{"provides":{"pip":"24.0"}}'
    lockgen.linux-64.pip.mine: '{"build_requires":[{"name":"backend","sha256":"a942213f5e528b757482198095b594d909d28618195a8c882f54a1bac1d3581c","url":"http://127.0.0.1:45937/index/files/backend-1.0-py3-none-any.whl","version":"1.0"}],"declared":"047c37367c8562c8","editable":true}'
package:
- name: pip
  version: '24.0'
  manager: conda
  platform: linux-64
  dependencies:
    python: ''
  url: http://127.0.0.1:45937/channel/noarch/pip-24.0-0.conda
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
  url: http://127.0.0.1:45937/channel/linux-64/python-3.11.7-0.conda
  hash:
    md5: 622097895e58eaf8ca62b01df1d273c5
    sha256: cc8848385d68f7ec444fc85072f17824aa2eaa460bac829f31e5aaf1eef47544
  category: main
  optional: false
- name: dep
  version: '2.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:45937/index/files/dep-2.0-py3-none-any.whl
  hash:
    sha256: 4f7bac16b3ae0587523ef3d66b3e5d535db48e34e7715c0c7f7af749135159c0
  category: main
  optional: false
- name: mine
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies:
    dep: '*'
  url: ./mine
  hash: {}
  category: main
  optional: false
