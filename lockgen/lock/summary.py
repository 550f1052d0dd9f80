"""A locked target at a glance."""

from __future__ import annotations

from lockgen.base.names import name_in
from lockgen.lock.model import LockedTarget


def named_versions(locked: LockedTarget) -> dict[str, tuple[str, str]]:
    """Version and source of Python and of each package that the spec names."""
    rows: dict[str, tuple[str, str]] = {}
    distributions = list(map(name_in, locked.requested))
    for name in distributions:
        if provider := locked.provider(name):
            rows[name] = (provider.distributions[name], provider.kind)
    for name in ["python", *map(name_in, locked.requested_conda)]:
        if package := locked.conda_package(name):
            namesake = name in distributions and name not in package.provides
            rows[f"{name} (conda)" if namesake else name] = (package.version, package.kind)
    return rows


def summary(locked: LockedTarget) -> dict[str, object]:
    """The target as `--json` shows it."""
    return {
        "platform": locked.target.platform,
        "python": locked.python,
        "named": {
            name: {"version": version, "source": source} for name, (version, source) in named_versions(locked).items()
        },
        "env": dict(locked.env),
        "packages": [
            {
                "name": each.name,
                "version": each.version,
                "source": each.kind,
                "url": each.url,
                "provides": dict(each.distributions),
            }
            for each in locked.packages
        ],
    }
