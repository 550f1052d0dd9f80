"""The search for few changes that make a spec solve, with the policy that `import` uses."""

import lockgen
from lockgen.solver.relax import relax_reachable_targets
from lockgen.solver.what_if import Variant, what_if

BOTH = "[targets.linux-64]\n[targets.osx-arm64]"
FOR_3_10 = "cp310-cp310-manylinux_2_17_x86_64"


def relax(world, text, pythons=("3.11",)):
    world.spec(text)
    spec = lockgen.load_spec(world.spec_path)
    with what_if(spec) as solver:
        found = solver.wait(relax_reachable_targets(solver, spec, pythons))
        assert solver.wait(solver.solve(Variant(found.spec, found.python)))
    return found, [change.text.partition(" at ")[0] for change in found.changes]


def test_another_python_beats_a_lifted_pin_and_a_lifted_pin_beats_compiling(world):
    world.pythons(["3.10.4"])
    world.pypi("fast 1.0", on=FOR_3_10, sdist="native")
    world.pypi("fast 2.0", on="linux-64")
    text = "python = '>=3.10'\n[dependencies]\nfast = '==1.0'"
    found, changes = relax(world, text, ["3.11", "3.10"])
    assert (found.python, changes) == ("3.10", [])
    assert relax(world, text, ["3.11"])[1] == ['fast = "==2.0"']


def test_one_pin_is_lifted_where_lifting_the_others_would_take_more(world):
    for version in (1, 2, 3):
        world.pypi(f"hub {version}.0")
    for name in ("left", "right"):
        world.pypi(f"{name} 1.0", requires="hub")
        world.pypi(f"{name} 2.0", requires="hub>=2")
    assert relax(world, "[dependencies]\nhub = '<2'\nleft = '==2.0'\nright = '==2.0'")[1] == ['hub = "==2.0"']


def test_a_step_back_counts_double(world):
    for version in range(1, 9):
        world.pypi(f"near {version}.0", on="linux-64" if version in (3, 6) else "osx-arm64")
        world.pypi(f"far {version}.0", on="linux-64" if version in (3, 8) else "osx-arm64")
    changes = relax(world, "[dependencies]\nnear = '==4.0'\nfar = '==4.0'")[1]
    assert sorted(changes) == ['far = "==3.0"', 'near = "==6.0"']


def test_a_group_gives_way_first_and_a_target_is_left_out_before_a_package_that_another_has(world):
    world.pypi("core 1.0", on="linux-64")
    world.pypi("core 2.0", on="linux-64")
    world.pypi("docs 1.0", requires="core>=2")
    text = f"[dependencies]\ncore = '==1.0'\nnowhere = '==0.0.0'\n[groups.dev.dependencies]\ndocs = '*'\n{BOTH}"
    found, changes = relax(world, text)
    assert sorted(changes) == ["no docs", "no nowhere"]
    assert {name: [entry.name for entry in entries] for name, entries in found.unreachable.items()} == {
        "osx-arm64": ["core"]
    }
