import codecs
from pathlib import Path

import pytest

import lockgen
from lockgen.spec.rules.book import RuleBook, allows_cpu_build
from lockgen.spec.rules.load import shipped_rules

SPEC = """\
python = "3.11"
exclude-newer = 2026-12-01

[targets.linux-64]
cuda = "12.4"

[dependencies]
ml-dtypes = ">=0.4"
"ruamel.yaml" = { version = "*", extras = ["jinja2"] }

[conda-dependencies]
hdf5 = { version = "1.14.*", build = "nompi*" }
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        Path("env.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return lockgen.load_spec("env.toml")

    return load


def problems(load, content):
    with pytest.raises(lockgen.InputError) as caught:
        load(content)
    return str(caught.value)


def test_defaults(load):
    spec = load('python = "3.11"')
    assert (spec.name, spec.channels, spec.lock_path) == ("env", ("conda-forge",), Path("env.conda-lock.yml"))
    targets = [target_spec.target for target_spec in spec.targets]
    assert [(target.name, target.glibc, target.macos, target.cuda) for target in targets] == [
        ("linux-64", "2.28", None, None),
        ("linux-aarch64", "2.28", None, None),
        ("osx-arm64", None, "13.0", None),
    ]


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + SPEC.encode(),
        SPEC.encode("utf-16"),
        codecs.BOM_UTF16_BE + SPEC.encode("utf-16-be"),
        SPEC.replace("\n", "\r\n"),
        SPEC.replace("\n", "\r"),
        SPEC.replace(" = ", "\t=\t"),
        SPEC.replace("ml-dtypes", "ML_Dtypes").replace("hdf5", "HDF5").replace("jinja2", "Jinja2"),
        SPEC.replace('"ruamel.yaml"', "ruamel.yaml"),
        SPEC.replace('">=0.4"', '" >= 0.4 "').replace('"3.11"', '"3.11.*"').replace('"12.4"', '"12.4.1"'),
        SPEC.replace("2026-12-01", '"2026-12-01T01:00:00+01:00"'),
        SPEC.replace('{ version = "1.14.*", build = "nompi*" }', '"1.14.* nompi*"'),
    ],
    ids=range(11),
)
def test_other_spellings_give_the_same_spec(load, content):
    assert load(content) == load(SPEC)


def test_every_error_is_reported_at_once_with_its_line(load):
    text = problems(
        load,
        """\
python = 3.10
chanels = ["conda-forge"]
find-links = [
    "https://example.invalid/ok.html",
    "missing",
]

[targets.macos-arm64]
[targets.linux-64]
cuda = "535.104"
macos = "13.0"

[dependencies]
h5py = "3.10"
"jax[cuda12]" = "*"
chex = { verison = "*" }
H5PY = "*"
""",
    )
    assert text.splitlines() == [
        "error: env.toml:1: python: 3.10 is a number, and as a number 3.10 is the same as 3.1",
        'hint: put it in quotes: "3.10"',
        "error: env.toml:2: chanels: unknown key",
        'hint: did you mean "channels"?',
        'error: env.toml:5: find-links[1]: "missing" does not exist (paths are relative to the spec)',
        'error: env.toml:8: targets.macos-arm64: "macos-arm64" is not a conda platform',
        'hint: did you mean "osx-arm64"? A target with another name needs a platform key.',
        'error: env.toml:10: targets.linux-64.cuda: "535.104" looks like a driver version, not a CUDA version',
        'hint: use the "CUDA Version" that nvidia-smi prints, such as "12.4"',
        "error: env.toml:11: targets.linux-64.macos: linux-64 has no macos",
        "hint: remove it",
        'error: env.toml:14: dependencies.h5py: "3.10" is not a PEP 440 version bound',
        'hint: did you mean "==3.10"?',
        'error: env.toml:15: dependencies.jax[cuda12]: "jax[cuda12]" is not a valid name',
        'hint: write jax = { version = "*", extras = ["cuda12"] }',
        "error: env.toml:16: dependencies.chex.verison: unknown key",
        'hint: did you mean "version"?',
        "error: env.toml:17: dependencies.H5PY: this is the same package as line 14",
        "hint: keep one of the two",
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "env.toml: python: this key is required"),
        ('python = "3.7"', "allows no Python from 3.8 on"),
        ('python = "latest"', 'neither a version such as "3.11" nor a range'),
        ("python = \u201c3.11\u201d", "use straight quotes"),
        (b'python = "3.11"\n# caf\xe9', "env.toml:2: this is not UTF-8 text"),
        ("x = " + "[" * 5000, "nested too deeply"),
        ('python = "3.11"\n[dependencies]\nh5py>=3.10', "env.toml:3: not valid TOML"),
    ],
    ids=range(7),
)
def test_a_bad_file(load, content, expected):
    assert expected in problems(load, content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[targets.arm64]", 'did you mean "linux-aarch64" or "osx-arm64"?'),
        ("[targets.linux_x86_64]", 'did you mean "linux-64"?'),
        ("[targets.gpu]\nplatform = 'Linux-ARM64'", 'did you mean "linux-aarch64"?'),
        ("[targets.'../x']\nplatform = 'linux-64'", "a target's name may hold only"),
        ("[targets.osx-arm64]\ncuda = '12.4'", "for an Apple GPU set metal = true"),
        ("[targets.linux-64]\ncuda = 12.4", 'put it in quotes: "12.4"'),
        ("targets = ['linux-64']", "expected a table for each target"),
        ("channels = 'conda-forge'", 'write ["conda-forge"]'),
        ("channels = []", "one is needed"),
        ("exclude-newer = 'last week'", "is not a date"),
        ("prefer = 'pip'", "use conda, conda-first, pypi or unmixed"),
        ("dependencies = ['h5py']", "expected a table, found a list"),
        ("[dependencies]\nh5py = true", "expected a string, found true or false"),
        ("[dependencies]\npython = '3.11'", "Python is not a dependency here"),
        ("[dependencies]\nchannels = ['a']", "move it above the first [table]"),
        ("[dependencies]\na = { build = 'x' }", "only an entry of [conda-dependencies] has a build"),
        ("[dependencies]\na = { git = 'https://example.invalid/a', ref = '--upload-pack=x' }", "is not a branch"),
        ("[dependencies]\na = { git = 'https://example.invalid/a', subdirectory = '../b' }", "inside the repository"),
        ("[dependencies]\na = { editable = true }", "this key goes with path"),
        ("[dependencies]\na = { index = 'company' }", '"company" is not known'),
        ("[dependencies]\na = { marker = \"python_full_version < '3.11.4'\" }", "patch releases"),
        ("exclude = ['a']\n[dependencies]\na = '*'", "a is excluded here, but line 4 asks for it"),
        ("[conda-dependencies]\na = '>=>1'", "is not a conda version bound"),
        ("[conda-dependencies]\n__cuda = '12'", "virtual packages come from the target"),
        ("[groups.dev]\npytest = '*'", "[groups.dev.dependencies]"),
        ("[env]\n'A B' = 'x'", "a variable's name"),
        ("[verify]\nx = {}", "either python or command"),
        ("[rules]\noff = ['objax-sux']", 'did you mean "objax-six"?'),
    ],
)
def test_a_bad_key(load, content, expected):
    assert expected in problems(load, f'python = "3.11"\n{content}')


@pytest.mark.parametrize(
    "line",
    [
        "indexes = ['https://me:hunter2@example.invalid/simple']",
        "channels = ['https://example.invalid/t/hunter2/private']",
        "channels = 'https://me:hunter2@example.invalid/x'",
        "channels = [https://me:hunter2@example.invalid/x]",
        "[dependencies]\na = { git = 'https://hunter2@example.invalid/a' }",
    ],
)
def test_a_credential_is_refused_and_not_repeated(load, line):
    assert "hunter2" not in problems(load, f'python = "3.11"\n{line}')


def test_errors_in_a_rule_file_name_that_file(load):
    Path("ours.toml").write_text(
        '[[rule]]\nid = "a"\nreason = "r"\n\n[[rule]]\nid = "b"\nrequire = "x >>1"\nrefuse = true\n'
    )
    text = problems(load, 'python = 3.9\n[rules]\nfiles = ["ours.toml"]')
    assert "env.toml:1: python" in text
    assert "ours.toml:1: rule[0].basis: every rule needs this key" in text
    assert "ours.toml:1: rule[0]: this rule does nothing" in text
    assert "ours.toml:7: rule[1].require:" in text
    assert "ours.toml:8: rule[1].refuse: this key needs a package" in text


def test_a_projects_rule_replaces_the_shipped_one_with_its_id(load):
    Path("ours.toml").write_text(
        '[[rule]]\nid = "objax-jax"\npackage = "objax"\nconstrain = "jax<1"\nreason = "r"\nbasis = "b"'
    )
    spec = load('python = "3.11"\n[rules]\nfiles = ["ours.toml"]')
    on_objax = RuleBook(spec, spec.targets[0]).naming("objax")
    assert [rule.reason for rule in on_objax if rule.id.endswith("objax-jax")] == ["r"]
    Path("ours.toml").write_text(Path("ours.toml").read_text().replace("objax-jax", "jax-scipy-tril"))
    assert len(load('python = "3.11"\n[rules]\nfiles = ["ours.toml"]').rules) == len(shipped_rules())


def test_the_order_of_targets_changes_nothing(load):
    first = load('python = "3.11"\n[targets.osx-arm64]\n[targets.linux-64]')
    assert first == load('python = "3.11"\n[targets.linux-64]\n[targets.osx-arm64]')


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('exclude-newer = "3 months"', "nor an age in whole hours, days or weeks"),
        ('exclude-newer = "-7 days"', "nor an age"),
        ("exclude-newer = 7", 'write an age such as "7 days"'),
        ('[dependencies]\nexclude-newer = "7 days"', "inside a dependency table"),
        ("as-of = 2023-10-11T12:00:00Z", "is not a day"),
        ("as-of = 9999-12-31", "is not a day"),
        ('verify.names = { imports = "absent" }', '"absent" is not a folder'),
        ('verify.names = { imports = ".", python = "pass" }', "a check has either"),
    ],
)
def test_mistakes_in_dates_and_checks(tmp_path, line, message):
    with pytest.raises(lockgen.InputError, match=message):
        lockgen.load_spec(tmp_path / "env.toml", text=f'python = "3.11"\n{line}')


@pytest.mark.parametrize(("platform", "is_allowed"), [("win-64", True), ("linux-64", False)])
def test_switching_off_a_gpu_rule_allows_a_cpu_build_only_where_the_rule_holds(tmp_path, platform, is_allowed):
    text = f'python = "3.11"\nrules.off = ["gpu-torch-no-cpu-wheel-for-windows"]\ntargets.{platform}.cuda = "12.4"'
    spec = lockgen.load_spec(tmp_path / "env.toml", text=text)
    assert allows_cpu_build(spec, "torch", spec.targets[0].target) == is_allowed
