"""A project's releases as bytes for the cache, laid out so that reading them decodes no file."""

from __future__ import annotations

import json

from lockgen.sources.releases import Form, Release, Shape, known_version

_LENGTH_BYTES = 4


def packed(releases: list[Release]) -> bytes:
    """A table of the releases, and after it the files of each."""
    forms: dict[Form, int] = {}
    shapes: dict[tuple[int, ...], int] = {}
    rows, bodies = [], []
    for release in releases:
        shape = tuple(forms.setdefault(form, len(forms)) for form in release.shape.forms)
        bodies.append(json.dumps(release.files, separators=(",", ":")).encode())
        times = release.first_upload, release.last_upload
        rows.append([str(release.version), shapes.setdefault(shape, len(shapes)), *times, len(bodies[-1])])
    table = json.dumps([list(forms), list(shapes), rows]).encode()
    return b"".join([len(table).to_bytes(_LENGTH_BYTES), table, *bodies])


def unpacked(data: memoryview) -> list[Release]:
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
    form_rows, shape_rows, rows = json.loads(bytes(data[_LENGTH_BYTES:start]))
    forms = list(map(Form._make, form_rows))
    shapes = [Shape(tuple(map(forms.__getitem__, row))) for row in shape_rows]
    return [
        Release(known_version(version), shapes[shape], first, last, data[start : (start := start + size)])
        for version, shape, first, last, size in rows
    ]
