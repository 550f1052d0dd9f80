"""`[tasks]`, which `run` starts by name."""

import pytest
from support.installs import finish, lock, start

TASKS = """
[tasks]
first = "echo first $# >> log"
second = { command = "echo second >> log", depends-on = "first" }
loop = "for word in a b; do echo $word; done"
fails = "exit 5"
never = { command = "touch never", depends-on = ["fails"] }
all = { depends-on = ["second", "loop"] }
[tasks.show]
command = "python -c 'import os, sys; print(os.getcwd()[-3:], os.environ[\\"A\\"], sys.argv[1:]); sys.exit(7)'"
depends-on = ["second", "first"]
cwd = "sub"
env = { A = { expand = "${B}!" }, B = "$(touch pwned)" }
"""


def test_a_task_runs_after_its_dependencies_and_its_arguments_stay_text(world):
    lock(world, TASKS)
    for name in ("sub", "elsewhere"):
        (world.project / name).mkdir()

    def run(*words):
        done = finish(start(world.project / "elsewhere", "run", *words))
        return done.returncode, done.stdout

    assert run("show", "$(touch pwned)", "a b", "--x") == (7, "sub $(touch pwned)! ['$(touch pwned)', 'a b', '--x']\n")
    assert (world.project / "log").read_text() == "first 0\nsecond\n"
    assert (run("all"), run("never")) == ((0, "a\nb\n"), (5, ""))
    assert not [*world.project.rglob("pwned"), *world.project.glob("never")]
    world.spec(TASKS.replace("exit 5", "exit 6"))
    assert run("fails")[0] == 6
    assert "the spec's tasks are all, fails" in finish(start(world.project, "run", "shwo")).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('a.depends-on = "b"\nb.depends-on = "c"\nc.depends-on = "a"', "go in a circle: a -> b -> c -> a"),
        ('a = { command = "x", depends-on = ["a"] }', "go in a circle: a -> a"),
        ('test = "x"\na.depends-on = "tset"', 'there is no task "tset"\nhint: did you mean "test"?'),
        ('a = { cmd = "x" }', 'did you mean "command"?'),
        ('a = ["x"]', "expected a string"),
    ],
)
def test_a_mistake_is_named_with_its_line(world, text, said):
    world.spec(f"[tasks]\n{text}")
    outcome = world.solve()
    assert outcome.code == 2 and said in outcome.err and "error: env.toml:" in outcome.err
