"""The jaxlib recipe is never compiled here: its script runs with stand-ins for Bazel and JAX's build script."""

import json
import os
import subprocess
import sys

import pytest
from rattler_build import PlatformConfig, RenderConfig, Stage0Recipe, VariantConfig
from support.repository import Repository

import lockgen
from lockgen.recipe.render import RecipeContext, render
from lockgen.recipe.written import SHIPPED, read_recipe, shipped_folder
from lockgen.spec.targets import DEFAULT_PLATFORMS, Target

RECIPE = read_recipe(shipped_folder() / "jaxlib", SHIPPED)
GPU = Target("gpu", "linux-64", glibc="2.28", cuda="12.4")
BAZELS = {"0.4.35": "6.5", "0.4.36": "6.5", "0.5.3": "7.4", "0.8.1": "7.7"}


def setting_for(version, target):
    return RecipeContext(version, target, "3.11", RECIPE.cuda_major(target))


def run_script(folder, version, target, *, wanted="7.4.1"):
    """With the variables that the rendered recipe sets, and those that rattler-build does."""
    setting = setting_for(version, target)
    platforms = PlatformConfig(target_platform=target.platform, build_platform=target.platform)
    recipe = Stage0Recipe.from_yaml(str(setting.document(RECIPE.text)), recipe_dir=folder / "recipe")
    (variant,) = recipe.render(VariantConfig(setting.variants), RenderConfig(platforms))
    (folder / "build").mkdir()
    (folder / "build/build.py").write_text(
        "import json, os, sys\nprint(json.dumps([os.environ['JAX_RELEASE'], *sys.argv[1:]]))"
    )
    (folder / ".bazelversion").write_text(f"{wanted}\n")
    (folder / "bazel").write_text("#!/bin/sh\necho bazel 7.4.1- '(@non-git)'\n")
    (folder / "bazel").chmod(0o755)
    variables = {
        **variant.recipe.to_dict()["build"]["script"]["env"],
        "PATH": f"{folder}:{os.defpath}",
        "PYTHON": sys.executable,
        "PY_VER": "3.11",
        "CPU_COUNT": "3",
        "BUILD_DIR": "/b",
        "BUILD_PREFIX": "/tools",
        "target_platform": target.platform,
    }
    command = ["bash", RECIPE.folder / "build-wheels.sh"]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def command_line(folder, version, target):
    done = run_script(folder, version, target)
    assert done.returncode == 0, done.stderr
    release, *words = json.loads(done.stdout)
    assert release == "1"
    return words


@pytest.mark.parametrize("target", [*map(Target.default, DEFAULT_PLATFORMS), GPU], ids=lambda target: target.name)
@pytest.mark.parametrize("version", BAZELS)
def test_every_variant_renders_and_calls_its_generation_of_the_script(tmp_path, version, target):
    recipe = render(RECIPE.text, setting_for(version, target), "jaxlib")
    assert not recipe.skipped
    assert [spec for spec in recipe.build if spec.startswith("bazel")] == [f"bazel {BAZELS[version]}.*"]
    assert recipe.sources[0]["rev"] == f"refs/tags/jax-v{version}"

    words = command_line(tmp_path, version, target)
    assert {"--bazel_options=--jobs=3", "--python_version=3.11"} <= set(words)
    assert ("--bazel_options=--macos_minimum_os=13.0" in words) == bool(target.macos)
    chosen = [
        word for word in words if word == "build" or word.startswith("--wheels") or "cuda" in word or "gpu" in word
    ]
    if version == "0.4.35":
        assert chosen == (
            ["--enable_cuda", "--build_gpu_plugin", "--gpu_plugin_cuda_version=12"] if target.cuda else []
        )
    elif target.cuda:
        assert chosen == ["build", "--wheels=jaxlib,jax-cuda-plugin,jax-cuda-pjrt", "--cuda_major_version=12"]
    else:
        assert chosen == ["build", "--wheels=jaxlib"]


@pytest.mark.parametrize(
    ("version", "flag"), [("0.4.35", "--bazel_options=--override_repository=xla="), ("0.7.2", "--local_xla_path=")]
)
def test_the_users_xla_is_passed_on(tmp_path, version, flag):
    (tmp_path / "lockgen-checkouts/xla").mkdir(parents=True)
    assert f"{flag}{tmp_path}/lockgen-checkouts/xla" in command_line(tmp_path, version, GPU)


def test_the_wrong_bazel_stops_the_build_at_once(tmp_path):
    done = run_script(tmp_path, "0.7.2", GPU, wanted="8.1.0")
    assert done.returncode == 1
    assert "needs Bazel 8.1.0" in done.stderr


def test_it_is_not_cross_built():
    assert render(RECIPE.text, setting_for("0.7.2", Target.default("linux-aarch64")), "jaxlib", "linux-64").skipped


def test_one_build_satisfies_jax_with_cuda(bare_world, monkeypatch):
    world, version = bare_world, "0.6.2"
    repository = world.root / "jax.git"
    repository.mkdir()
    tagged = Repository(repository)
    tagged.git("tag", f"jax-v{version}", tagged.commit())
    upstream = render(RECIPE.text, setting_for(version, GPU), "jaxlib").sources[0]["git"]
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{repository.as_uri()}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", upstream)
    world.pythons()
    for label in ("libgcc 14.1", "libstdcxx 14.1"):
        world.conda(label)
    world.pypi("ml-dtypes 0.5.1")
    world.pypi("nvidia-cudnn-cu12 9.8")
    cuda = [f"jaxlib=={version}", f"jax-cuda12-plugin[with-cuda]=={version}"]
    world.pypi(f"jax {version}", requires=f"jaxlib=={version}", extras={"cuda12": cuda})
    world.pypi(f"jaxlib {version}", on="linux-64", requires="ml-dtypes")
    world.pypi(f"jax-cuda12-pjrt {version}", on="linux-64")
    plugin = {"requires": f"jax-cuda12-pjrt=={version}", "extras": {"with-cuda": ["nvidia-cudnn-cu12"]}}
    world.pypi(f"jax-cuda12-plugin {version}", on="linux-64", **plugin)
    world.spec(
        "[dependencies]\njax = { extras = ['cuda12'] }\njaxlib = { source = 'recipe' }\n"
        "[targets.linux-64]\ncuda = '12.4'"
    )
    solved = world.solve()
    assert solved.code == 0, solved.err
    assert "takes hours" in solved.err
    locked = lockgen.read_lock(world.lock_path).targets[0]
    jaxlib = locked.provider("jaxlib")
    assert jaxlib.provides == dict.fromkeys(("jaxlib", "jax-cuda12-plugin", "jax-cuda12-pjrt"), version)
    assert len(jaxlib.recipe["pin.0"]) == 40
    assert {"ml-dtypes 0.5.1 wheel", "nvidia-cudnn-cu12 9.8 wheel", "libstdcxx 14.1 conda"} <= set(world.locked())
