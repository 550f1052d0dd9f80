"""Past a limit lockgen refuses with a clear error, in a process whose peak memory is measured."""

import io
import itertools
import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest
from support.packages import core_metadata, tar_of, zip_of, zstd

from lockgen.base import limits
from lockgen.net.archives import BrokenArchive, tar_members
from lockgen.sources.pypi.sdist import read_sdist
from lockgen.sources.pypi.wheel import read_wheel

MIB = 1 << 20
MOST_MEMORY = 500 * MIB
# A process of its own measures itself, after every command, since one that is forked starts with its parent's peak.
RUNNER = """
import json, os, re, resource, sys
from lockgen.cli.main import main
for arguments in json.loads(sys.argv[1]):
    print("@@", file=sys.stderr)
    code = main(arguments)
    if sys.platform == "linux":
        peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(code, peak, flush=True)
os._exit(0)
"""


def assert_refused(world, code, cases):
    """`cases` has a command's arguments, the file that it must name, and the limit."""
    command = [sys.executable, "-c", RUNNER, json.dumps([arguments for arguments, _, _ in cases])]
    done = subprocess.run(command, cwd=world.project, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-2000:]
    for (_, name, limit), line, err in zip(cases, done.stdout.splitlines(), done.stderr.split("@@")[1:], strict=True):
        assert name in err and f"the limit for {limit.what} is {limit.amount}" in err, (name, err[:500])
        assert int(line.split()[0]) == code and int(line.split()[1]) < MOST_MEMORY, (name, line)


def laughs():
    names = "abcdefghijkl"
    rest = (f"{name}: &{name} [{', '.join([f'*{last}'] * 9)}]\n" for last, name in itertools.pairwise(names))
    return "a: &a [x, x, x]\n" + "".join(rest)


def test_files_of_the_user(bare_world):
    deep = 100_000
    lock = "version: 1\npackage: []\nmetadata:\n  platforms: []\n  custom_metadata:\n    lockgen.companions: "
    files = {
        "large.toml": ("#" * 2 * MIB, limits.DOCUMENT),
        "brackets.toml": ("a = " + "[" * deep, limits.NESTING),
        "dots.toml": ("a" + ".a" * deep + " = 1", limits.NESTING),
        "spec.toml": (f"python = '3.11'\n[conda-dependencies]\na = '{'(' * deep}1{')' * deep}'", limits.NESTING),
        "deep.conda-lock.yml": ("a: " + "[" * 500, limits.NESTING),
        "dashes.conda-lock.yml": ("- " * deep, limits.NESTING),
        "aliases.conda-lock.yml": (laughs(), limits.LOCK_VALUES),
        "detail.conda-lock.yml": (f"{lock}'[{'[],' * MIB}]'", limits.LOCK_DETAIL),
        "aliases.yml": (laughs(), limits.DOCUMENT_VALUES),
        "deep.yml": ("dependencies: " + "[" * 500, limits.NESTING),
        "marker.txt": ("a; " + "(" * deep, limits.NESTING),
        "fan-0.txt": ("-r fan-1.txt\n" * 2, limits.INCLUDES),
        "repeat/meta.yaml": ("package: {{ 'a' * 10**10 }}", limits.DOCUMENT),
        "power/meta.yaml": ("package: {{ 9 ** (9 ** 9) }}", limits.DOCUMENT),
        "loops/meta.yaml": ("{% for a in range(99999) %}" * 3 + "{% endfor %}" * 3, limits.TEMPLATE_STEPS),
    }
    for name, (text, _) in files.items():
        (bare_world.project / name).parent.mkdir(exist_ok=True)
        (bare_world.project / name).write_text(text)
    for at in range(1, 40):
        (bare_world.project / f"fan-{at}.txt").write_text(f"-r fan-{at + 1}.txt\n" * 2 * (at < 39))
    sparse = {"huge.conda-lock.yml": limits.LOCK, "huge.txt": limits.IMPORTED, "huge-rules.toml": limits.DOCUMENT}
    for name in sparse:
        (bare_world.project / name).touch()
        os.truncate(bare_world.project / name, 2048 * MIB)
    (bare_world.project / "ruled.toml").write_text("python = '3.11'\n[rules]\nfiles = ['huge-rules.toml']")

    def command(name):
        if name.endswith(".toml"):
            return ["solve", "ruled.toml" if "rules" in name else name, "--offline"]
        return ["diff", name, name] if name.endswith("-lock.yml") else ["import", name, "--no-solve", "--offline"]

    expected = {name: limit for name, (_, limit) in files.items()} | sparse
    assert_refused(bare_world, 2, [(command(name), re.sub(r"0\.txt", "", name), expected[name]) for name in expected])


def gzipped(start, filler, mebibytes):
    """Streams in a row are one valid file, which spares compressing gigabytes."""
    return zlib.compress(start, wbits=31) + zlib.compress(filler * MIB, wbits=31) * mebibytes


def header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def zip_with(name, data, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def zip_of_many(count):
    data = zip_of({"a": ""})
    start, end = data.index(b"PK\x01\x02"), data.index(b"PK\x05\x06")
    directory = data[start:end] * count
    return data[:start] + directory + data[end : end + 12] + len(directory).to_bytes(4, "little") + data[end + 16 :]


def test_what_servers_send(world):
    zipped = {"Content-Encoding": "gzip", "Content-Type": "text/html"}
    answers = {
        "/simple/page/": (gzipped(b"", b" ", 2048), zipped),
        "/simple/tags/": (b"<a>" * MIB, {"Content-Type": "text/html"}),
        "/simple/values/": (b"[" + b"[]," * 5 * MIB + b"0]", {"Content-Type": "application/json"}),
        "sidecar-1.0-py3-none-any.whl.metadata": (gzipped(b"", b" ", 2048), zipped),
    }
    world.pypi("sidecar 1.0")
    wheel, sdist, info = "{}-1.0-py3-none-any.whl", "{}-1.0.tar.gz", "a-1.0.dist-info/METADATA"
    archives = {
        "long": (wheel, zip_with(info, b" " * 17 * MIB), limits.METADATA),
        "fields": (wheel, zip_with(info, b"Requires-Dist: a\n" * 900_000), limits.METADATA_LINES),
        "entries": (wheel, zip_of_many(600_000), limits.MEMBERS),
        "directory": (wheel, zip_of_many(800_000), limits.DIRECTORY),
        "info": (sdist, gzipped(header("a/PKG-INFO", 2048 * MIB), b" ", 2048), limits.METADATA),
        "pax": (sdist, gzipped(header("a", 2048 * MIB, tarfile.XHDTYPE), b" ", 2048), limits.MEMBER_HEADER),
        "unpacked": (sdist, gzipped(header("a/data", 1 << 40), b" ", 2048), limits.UNPACKED),
    }
    for name, (pattern, data, _) in archives.items():
        world.publish(name, pattern.format(name), data)
    spaces = zstd.compress(b" " * MIB) * 2048
    components = {
        "paths": (header("info/paths.json", 2048 * MIB), limits.PATHS_FILE),
        "longname": (header("a", 2048 * MIB, tarfile.GNUTYPE_LONGNAME), limits.MEMBER_HEADER),
    }
    for name, (start, _) in components.items():
        world.conda(f"{name} 1.0", provides=True, omit=("size", "sha256"))
        data = zip_of({f"info-{name}-1.0-0.tar.zst": zstd.compress(start) + spaces})
        world.put(f"channel/noarch/{name}-1.0-0.conda", data)
    world.server.intercept = lambda handler: any(
        handler.path.endswith(place) and handler.reply(200, *answers[place]) for place in answers
    )
    expected = {"page": limits.PAGE, "tags": limits.PAGE_FILES, "values": limits.PAGE_FILES, "sidecar": limits.METADATA}
    expected |= {name: case[-1] for name, case in (archives | components).items()}
    for name in expected:
        world.spec(f"[{'conda' if name in components else 'pypi'}-dependencies]\n{name} = '*'")
        world.spec_path.rename(world.project / f"{name}.toml")

    assert_refused(world, 3, [(["solve", f"{name}.toml"], f"/{name}", expected[name]) for name in expected])


@pytest.mark.parametrize("limit", ["MEMBERS", "DIRECTORY"])
def test_a_tar_archives_members_and_names_are_counted(monkeypatch, limit):
    """With a lower limit, since tarfile needs many seconds for a quarter of a million members."""
    data = tar_of({f"{at:09}": "" for at in range(101)}, "w:gz")
    assert len(list(tar_members(io.BytesIO(data)))) == 101
    monkeypatch.setattr(limits, limit, getattr(limits, limit)._replace(most=100))
    with pytest.raises(limits.LimitError):
        list(tar_members(io.BytesIO(data)))


def test_a_zip_member_that_would_expand_without_bound_is_not_opened():
    with pytest.raises(BrokenArchive, match="neither stored nor deflated"):
        read_wheel(io.BytesIO(zip_with("a-1.dist-info/METADATA", "Name: a", zipfile.ZIP_BZIP2)))


def test_reading_an_sdist_writes_nothing_and_follows_no_link(tmp_path, monkeypatch):
    (tmp_path / "inside").mkdir()
    monkeypatch.chdir(tmp_path / "inside")
    (tmp_path / "secret").write_text("[build-system]\nrequires = ['secret']")
    link = tarfile.TarInfo("a-1/pyproject.toml")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "secret")
    members = {"../escape": "", str(tmp_path / "escape"): "", "a-1/PKG-INFO": core_metadata("a", "1")}

    metadata = read_sdist(io.BytesIO(link.tobuf() + tar_of(members)), "a-1.tar.gz")

    assert metadata.name == "a" and "secret" not in metadata.build_requires
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inside", "secret"]


def test_the_manual_states_every_limit():
    rows = (Path(__file__).parents[2] / "docs/formats.md").read_text().lower().splitlines()
    for limit in vars(limits).values():
        if isinstance(limit, limits.Limit):
            assert any(limit.what.lower() in row and limit.amount.lower() in row for row in rows), limit
