# Written by lockgen. To change it, edit the spec and run: lockgen solve env.toml
#
# This lock needs lockgen: mamba and conda-lock can neither build a recipe nor follow a relative path.
#     lockgen install env.conda-lock.yml
version: 1
metadata:
  content_hash:
    linux-64: 76113a15e12494c3cbfa465e33d99002fb29faf1a2f35a2294d41ab93dc62aa1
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
    lockgen.linux-64: '{"inputs":{"as-of":"90e8878fa4d4","channels":"3aa716b9152a","exclude-newer":"e14e84d54c4b","indexes":"da45a2ff2385","sources":"248e271b97c2"},"requested":["mine"],"target":{"glibc":"2.28","metal":false,"name":"linux-64","platform":"linux-64","require_gpu":true}}'
    lockgen.linux-64.rules: 88638352b7c8
    lockgen.linux-64.preferences: 6155bf169f68
    lockgen.linux-64.exclude-newer: '2026-12-22T16:37:16Z'
    lockgen.linux-64.proof: '{"checks":["imports","verify.mine","verify.names"],"inputs":"aaf4500d1e89","packages":"24f1343de055b918"}'
    lockgen.linux-64.conda.pip: '{"provides":{"pip":"24.0"}}'
    lockgen.linux-64.pip.mine: '{"build_requires":[{"name":"backend","sha256":"a942213f5e528b757482198095b594d909d28618195a8c882f54a1bac1d3581c","url":"http://127.0.0.1:45937/index/files/backend-1.0-py3-none-any.whl","version":"1.0"}],"declared":"d8cc47e55266bb75","editable":true}'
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
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: http://127.0.0.1:45937/index/files/dep-1.0-py3-none-any.whl
  hash:
    sha256: 7e13fb4857348524215ea7a88cb70715bf6975e90001d3988268e52bfd3bc537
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
