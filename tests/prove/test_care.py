"""A proof leaks no secret and harms none of the user's files."""

import os

import pytest
from support.proofs import learnt, proven
from support.repository import Repository

from lockgen.prove.project_copy import ProjectCopy

CORE = '[pypi-dependencies]\ncore = "*"\n'
TRAIN = '[verify]\ntrain = { command = ["python", "train.py"] }\n'


def test_a_check_gets_only_the_secrets_that_env_names_and_the_rule_holds_none(project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "withheld")
    monkeypatch.setenv("LAB_KEY", "passed-on")
    project.release("core 1.0", "def login(key): pass")
    project.release("core 2.0", "def login(key): raise ValueError(f'{key} is wrong')")
    (project.project / "train.py").write_text(
        "import core, os\nassert 'withheld' not in os.environ.values()\ncore.login(os.environ['LAB_KEY'])"
    )
    project.spec(CORE + TRAIN)
    outcome = project.solve("--prove")
    assert outcome.code == 1 and 'add LAB_KEY = { expand = "${LAB_KEY}" }' in outcome.err and "trial" not in outcome.err

    project.spec(CORE + TRAIN + '[env]\nLAB_KEY = { expand = "${LAB_KEY}" }')
    proven(project)
    assert "ValueError: *** is wrong" in project.rules_path.read_text()


def test_trials_run_in_a_copy_that_is_restored_and_a_later_check_sees_an_earlier_ones_files(project):
    project.series("core", last_good=2, count=4)
    (project.project / "model").write_text("precious")
    (project.project / "data").mkdir()
    (project.project / "train.py").write_text(
        "import core, os\n"
        "assert open('model').read() == 'precious' and os.path.exists('prepared') and os.path.islink('data')\n"
        "assert os.path.basename(os.getcwd()) == 'project'\n"
        "open('model', 'w').close()\n"
        "core.old"
    )
    prepare = """prepare = { python = "open('prepared', 'x')", shared = ["data"] }\n"""
    project.spec(CORE + TRAIN.replace("train =", prepare + "train ="))
    assert "train.py:5" in proven(project).err and learnt(project) == ["core<3.0"]
    assert (project.project / "model").read_text() == "precious" and not (project.project / "prepared").exists()


def test_a_large_project_is_refused_with_its_largest_folder(project, monkeypatch):
    monkeypatch.setenv("LOCKGEN_TRIAL_COPY_MB", "1")
    (project.project / "runs").mkdir()
    (project.project / "runs/big").write_bytes(bytes(2 << 20))
    project.spec('[verify]\nok = { python = "pass" }')
    outcome = project.solve("--prove")
    assert outcome.code == 2 and "runs: 2.1 MB" in outcome.err and 'shared = ["runs"]' in outcome.err


def test_the_copy_keeps_links_and_git_and_leaves_out_environments(tmp_path):
    root, scratch = tmp_path / "lab", tmp_path / "scratch"
    for folder in (root / "venv", root / "logs", scratch):
        folder.mkdir(parents=True)
    for file in (root / "venv/pyvenv.cfg", root / "logs/old", tmp_path / "far"):
        file.write_text("first")
    (root / "inner").symlink_to(root / "logs/old")
    (root / "outer").symlink_to("../far")
    commit = Repository(root).commit()
    copy = ProjectCopy([root], [], scratch)
    inside = copy.path_of(root)
    assert not (inside / "venv").exists() and (inside / "outer").read_text() == "first"
    assert Repository(inside).git("rev-parse", "HEAD^{commit}") == commit

    (inside / "built").write_text("by an install")
    copy.keep_changes()
    for name in ("inner", "built", "new"):
        (inside / name).write_text("second")
    (inside / "logs").rename(inside / "moved")
    (inside / "logs").write_text("now a file")
    copy.restore()
    assert sorted(os.listdir(inside)) == [".git", "built", "inner", "logs", "outer"]  # noqa: PTH208
    assert (inside / "inner").read_text() == (root / "inner").read_text() == "first"
    assert (inside / "built").read_text() == "by an install"


@pytest.mark.parametrize(
    "module",
    [
        "import logging\nclass Config:\n    log = logging.FileHandler(__file__[:-9] + 'log', mode='w')",
        "import ignored",
        "import core\n@core.logged(__file__[:-9] + 'log')\ndef step(): pass",
    ],
)
def test_the_imports_check_writes_nothing_and_starts_nothing(project, module):
    project.release("core 1.0", "def logged(path):\n    open(path, 'w')\n    return id")
    files = {"config.py": module, "ignored.py": "open(__file__[:-10] + 'log', 'w')", ".gitignore": "ignored.py"}
    for name, text in {**files, "log": "precious"}.items():
        (project.project / name).write_text(text)
    Repository(project.project).commit()
    project.spec(CORE + '[verify]\nnames = { imports = "." }')
    proven(project)
    assert (project.project / "log").read_text() == "precious"


@pytest.mark.parametrize("name", ["env.conda-lock.yml", "env.rules.toml", "env.toml"])
def test_a_file_that_changed_during_the_proof_is_not_overwritten(project, name):
    file = project.project / name
    project.spec(f"""[verify]\nedit = {{ python = "open('{file}', 'w').write('# newer')" }}""")
    outcome = project.solve("--prove")
    assert outcome.code == 2 and f"{name} changed during the solve" in outcome.err and file.read_text() == "# newer"
