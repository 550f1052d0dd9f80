"""A project folder with channels and indexes of its own, and lockgen's command line to run on it."""

import contextlib
import datetime
import hashlib
import io
import json
import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name

import lockgen
from lockgen.cli.main import main
from lockgen.spec.targets import PLATFORMS
from support.packages import conda_archive, core_metadata, tar_of, wheel_archive
from support.server import Server

DYNAMIC_SETUP = "raise SystemExit('this ran')\nsetup(install_requires=compute())\n"
TAGS = {
    "linux-64": "cp311-cp311-manylinux_2_17_x86_64",
    "linux-aarch64": "cp311-cp311-manylinux_2_17_aarch64",
    "osx-arm64": "cp311-cp311-macosx_11_0_arm64",
}


@dataclass
class Outcome:
    code: int
    out: str
    err: str


def _as_list(value):
    return [value] if isinstance(value, str) else list(value)


class World:
    def __init__(self, root, ssl_context=None):
        self.root = root
        self.project = root / "project"
        self.project.mkdir()
        self.served = root / "served"
        self.server = Server(self.served, ssl_context)
        self.spec_path = self.project / "env.toml"
        self.lock_path = self.project / "env.conda-lock.yml"
        self._repodata = {}

    def conda(
        self,
        label,
        *,
        depends=(),
        constrains=(),
        provides=(),
        requires=(),
        extras=(),
        on=None,
        channel="channel",
        built="2024-06-01",
        suffix=".conda",
        files=None,
        omit=(),
    ):
        """Add "name version [build]". It is noarch unless `on` names platforms.

        `provides` lists "distribution [version]", or is true for the package's own name.
        """
        name, version, build = [*label.split(), "0"][:3]
        provides = [name] if provides is True else _as_list(provides)
        depends = _as_list(depends)
        if provides and not any(depend.split()[0] == "python" for depend in depends):
            depends.append("python")
        for subdir in _as_list(on or "noarch"):
            site = "site-packages" if subdir == "noarch" else "lib/python3.11/site-packages"
            contents = dict(files or {f"share/{name}.txt": label})
            for provided in provides:
                distribution, own_version = [*provided.split(), version][:2]
                module = distribution.replace("-", "_")
                metadata = core_metadata(distribution, own_version, requires, extras)
                contents[f"{site}/{module}-{own_version}.dist-info/METADATA"] = metadata
                contents.setdefault(f"{site}/{module}/__init__.py", f"__version__ = {own_version!r}\n")
            number = build.rpartition("_")[2]
            index = {
                "name": name,
                "version": version,
                "build": build,
                "subdir": subdir,
                "depends": depends,
                "constrains": _as_list(constrains),
                "build_number": int(number) if number.isdigit() else 0,
                "timestamp": int(datetime.datetime.fromisoformat(f"{built}T12:00Z").timestamp() * 1000),
                **({"noarch": "python" if provides else "generic"} if subdir == "noarch" else {}),
            }
            data = conda_archive(index, contents, suffix)
            file_name = f"{name}-{version}-{build}{suffix}"
            self.put(f"{channel}/{subdir}/{file_name}", data)
            record = {**index, "size": len(data), "md5": hashlib.md5(data).hexdigest(), "sha256": _sha256(data)}
            self._list(channel, subdir, file_name, {key: record[key] for key in record if key not in omit})

    def _list(self, channel, subdir, file_name, record):
        for folder in (subdir, "noarch"):
            repodata = self._repodata.setdefault(
                (channel, folder), {"info": {"subdir": folder}, "packages": {}, "packages.conda": {}}
            )
            if folder == subdir:
                repodata["packages.conda" if file_name.endswith(".conda") else "packages"][file_name] = record
            self.put(f"{channel}/{folder}/repodata.json", json.dumps(repodata).encode())

    def pythons(self, versions=("3.11.9",)):
        """Stand-ins for Python and pip on every platform: enough to solve, not to run."""
        for version in versions:
            self.conda(f"python {version}", on=PLATFORMS)
        self.conda("pip 24.0", provides=True)

    def pypi(self, label, *, sdist=None, on=None, requires=(), extras=None, python=None, files=None, **listing):
        """Add "name version": a pure wheel, a wheel for each platform or tag in `on`, or an sdist.

        `sdist` is "pure", "native", "egg-info" or "dynamic". `extras` maps each to its requirements.
        """
        name, version = label.split()
        module = re.sub(r"[-.]", "_", name)
        extras = extras or {}
        requires = [
            *_as_list(requires),
            *(f'{requirement} ; extra == "{key}"' for key in extras for requirement in extras[key]),
        ]
        contents = files or {f"{module}/__init__.py": f"__version__ = {version!r}\n"}
        build_requires = listing.pop("build_requires", ())
        if sdist:
            members = {**_sdist_members(sdist, name, version, requires, extras, python, build_requires), **contents}
            data = tar_of({f"{name}-{version}/{path}": text for path, text in members.items()}, "w:gz")
            self.publish(name, f"{name}-{version}.tar.gz", data, python=python, **listing)
        metadata = listing.pop("metadata", None) or core_metadata(name, version, requires, extras, python)
        for platform in _as_list(on or ([] if sdist else "py3-none-any")):
            tag = TAGS.get(platform, platform)
            data = wheel_archive(module, version, tag, metadata, contents)
            self.publish(name, f"{module}-{version}-{tag}.whl", data, metadata=metadata, python=python, **listing)

    def publish(self, name, file_name, data, *, metadata=None, python=None, yanked=False, index="index", **more):
        """Put a file on an index. `folder` or `page` puts it in a find-links folder or on such a page instead."""
        if folder := more.get("folder"):
            (self.project / folder).mkdir(exist_ok=True)
            (self.project / folder / file_name).write_bytes(data)
            return
        if page := more.get("page"):
            # The shape of JAX's release page: one list for all projects, paths as link text, no hashes.
            self.put(f"links/cuda/{file_name}", data)
            with (self.served / "links" / page).open("a") as file:
                file.write(f'<a href="{self.server.url}/links/cuda/{file_name}">cuda/{file_name}</a><br>\n')
            return
        self.put(f"{index}/files/{file_name}", data)
        if metadata:
            self.put(f"{index}/files/{file_name}.metadata", metadata.encode())
        self.server.projects.setdefault(index, {}).setdefault(canonicalize_name(name), {})[file_name] = {
            "filename": file_name,
            "hashes": {"sha256": _sha256(data)},
            "size": len(data),
            "requires-python": python if more.get("lists_python", True) else None,
            "upload-time": f"{more.get('uploaded', '2024-06-01')}T12:00:00Z",
            "yanked": yanked,
            "core-metadata": bool(metadata) and {"sha256": _sha256(metadata.encode())},
        }

    def put(self, path, data):
        file = self.served / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)

    def spec(self, text):
        """Write the spec, with `@` for the server. What it leaves out is added after it or on its first line."""
        text = text.replace('"@/', f'"{self.server.url}/')
        defaults = {
            "python": '"3.11"',
            "channels": f'["{self.server.url}/channel"]',
            "indexes": f'["{self.server.url}/index/simple"]',
        }
        head = [f"{key} = {value}" for key, value in defaults.items() if not re.search(f"^{key} =", text, re.M)]
        # Always three lines, so that line numbers in messages do not depend on the defaults.
        head += ["#"] * (3 - len(head))
        tail = "" if "[targets." in text else "\n[targets.linux-64]\n"
        self.spec_path.write_text("\n".join(head) + "\n" + text + tail)

    def run(self, *arguments):
        """Run lockgen in this process, in the project's folder."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.chdir(self.project), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main([str(argument) for argument in arguments])
        return Outcome(code, out.getvalue(), err.getvalue())

    def solve(self, *arguments):
        return self.run("solve", "env.toml", *arguments)

    def locked(self, target="linux-64"):
        """The target's packages as "name version source", without Python and pip."""
        packages = lockgen.read_lock(self.lock_path).target(target).packages
        return sorted(
            f"{package.name} {package.version} {package.kind}"
            for package in packages
            if package.name not in ("python", "pip")
        )


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


def _sdist_members(kind, name, version, requires, extras, python, build_requires):
    if kind in ("pure", "native"):
        members = {
            "PKG-INFO": core_metadata(name, version, requires, extras, python, spec_version="2.2"),
            "pyproject.toml": f"[build-system]\nrequires = {json.dumps(list(build_requires))}\n",
        }
        if kind == "native":
            members["setup.py"] = "setup(ext_modules=[Extension('fast', ['fast.c'])])\n"
            members["fast.c"] = "int answer;\n"
        return members
    members = {"PKG-INFO": core_metadata(name, version, spec_version="1.1"), "setup.py": DYNAMIC_SETUP}
    if kind == "egg-info":
        members[f"{name}.egg-info/PKG-INFO"] = members["PKG-INFO"]
        members[f"{name}.egg-info/requires.txt"] = "\n".join(requires)
    return members
