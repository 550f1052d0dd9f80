import io
import zipfile

import pytest
from support.packages import zip_of

from lockgen.net.zip_search import narrowed

FILES = {**{f"lib/{at}.py": str(at) for at in range(50)}, "a.dist-info/METADATA": "ours", "a.dist-info/RECORD": ""}


def members(data):
    with zipfile.ZipFile(narrowed(io.BytesIO(data), b".dist-info/METADATA")) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_only_the_members_with_the_ending_are_left():
    vendored = {"lib/b.dist-info/METADATA": "theirs"}
    assert members(zip_of({**vendored, **FILES})) == {**vendored, "a.dist-info/METADATA": "ours"}


@pytest.mark.parametrize(
    "data",
    [
        b"#!/bin/sh\n" + zip_of(FILES),
        zip_of(FILES)[:-2] + b"\x02\x00hi",
        zip_of({**FILES, "b.dist-info/METADATA.bak": ""}),
    ],
    ids=["a prefix", "a comment", "a longer name"],
)
def test_an_unusual_zip_is_read_whole(data):
    assert FILES.items() <= members(data).items()
