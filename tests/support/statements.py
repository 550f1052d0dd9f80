"""Holding each statement of an explanation or a note against the generated universe that it is about."""

import re

from packaging.specifiers import SpecifierSet

_PARTS = {
    "WHO": r"(?P<kind>conda's |a build of )?(?P<name>\w+)(?P<extra>\[x\])? (?P<versions>\d(?: (?:and|to) \d)?)",
    "WHAT": r"(?P<other>\w+)(?:\[x\])? ?(?P<bound>(?:[<>=!]+\d,?)*)",
}
_CHECKS = {}


def statement(pattern):
    for name, part in _PARTS.items():
        pattern = pattern.replace(name, part)
    return lambda check: _CHECKS.setdefault(re.compile(pattern), check)


def untrue(universe, spec, chosen, said):
    """The statements that are false. One of an unknown shape counts too, so that none goes unchecked."""
    universe.spec, universe.chosen, found = spec.splitlines(), chosen, []
    for line in re.findall(r"^(?:  |note: |warning: )(.*)", said, re.MULTILINE):
        earlier = {}
        for text in re.split(r"; |(?<=\d): ", line):
            match = next(filter(None, (pattern.fullmatch(text) for pattern in _CHECKS)), None)
            earlier.update({"kind": None, "extra": None} if match and "kind" in match.re.groupindex else {})
            earlier.update(
                {key: value for key, value in match.groupdict().items() if value is not None} if match else {}
            )
            if not (match and _CHECKS[match.re](universe, **earlier)):
                found.append(f"{text} (in: {line})")
    return found


def packages(universe, name, kind=None, bound=""):
    return [
        package
        for package in universe.packages
        if (name == package.name or (package.conda and name == universe.conda_name[package.name]))
        and (kind != "conda's " or package.conda)
        and (kind != "a build of " or package.built)
        and SpecifierSet(bound).contains(str(package.version))
    ]


def numbers(text):
    return [int(digit) for digit in re.findall(r"\d", text)]


def needs_of(universe, package, other, extra):
    needs = package.extra_needs if extra else package.needs
    return [need for need in needs if other in (need.name, universe.conda_name[need.name])]


@statement(r"env\.toml:(?P<line>\d+) asks for (?:conda's )?WHAT")
def _(universe, line, other, bound, **_):
    return (
        universe.spec[int(line) - 1].startswith(f"{other} = ") and f"'{bound or '*'}'" in universe.spec[int(line) - 1]
    )


@statement(r"WHO needs WHAT")
def _(universe, kind, name, extra, versions, other, bound, **_):
    def has_it(package):
        return bound in [need.text for need in needs_of(universe, package, other, extra)]

    return all(any(map(has_it, packages(universe, name, kind, f"=={version}"))) for version in numbers(versions))


@statement(r"(?P<some>some of |)its other versions fail on that package too")
def _(universe, kind, name, extra, versions, other, some, **_):
    others = [package for package in packages(universe, name, kind) if package.version not in numbers(versions)]
    failing = {package.version for package in others if needs_of(universe, package, other, extra)}
    return failing and (some or failing == {package.version for package in others})


@statement(r"there is no WHAT(?P<index> on an index|)")
def _(universe, other, bound, index, **_):
    return not any(not (index and package.conda) for package in packages(universe, other, None, bound))


@statement(r"there is no (?P<other>\w+) (?P<exact>\d)")
def _(universe, other, exact, **_):
    return not packages(universe, other, None, f"=={exact}")


@statement(r"(?:there is|the nearest is|the nearest are) (?P<offered>\d(?: (?:and|to) \d)?)")
def _(universe, other, offered, **_):
    return all(packages(universe, other, None, f"=={version}") for version in numbers(offered))


@statement(r"(?:the channel has no|no channel has) WHAT for linux-64(?: and Python 3\.11)?")
def _(universe, other, bound, **_):
    return not packages(universe, other, "conda's ", bound)


@statement(r"no index or channel has (?P<other>\w+)")
def _(universe, other, **_):
    return not packages(universe, other)


@statement(r"(?:(?P<name>\w+)(?:\[x\])? )?(?P<lacking>\d(?: \w+ \d)?) has no linux-64 wheel, and its sdist needs .*")
def _(universe, name, lacking, **_):
    return all(packages(universe, name, "a build of ", f"=={version}") for version in numbers(lacking))


@statement(r"WHO provides (?P<other>\w+), which can have only one provider")
def _(universe, name, versions, other, **_):
    return universe.conda_name[other] == name and packages(universe, name, "conda's ", f"=={versions[0]}")


@statement(r"(?P<name>\w+) is held at (?P<held>\d), below (?P<newest>\d)")
def _(universe, name, held, newest, **_):
    own = packages(universe, name)
    return universe.chosen[own[0].name].version == int(held) < int(newest) and packages(
        universe, name, None, f"=={newest}"
    )


@statement(r"(?:conda's (?P<user>\w+) needs|the spec asks for) conda's (?P<other>\w+), and no newer one fits")
def _(universe, other, user=None, **_):
    if user is None:
        return other in [universe.conda_name[bound.name] for bound in universe.conda_roots]
    return needs_of(universe, universe.chosen[packages(universe, user)[0].name], other, None)


@statement(r"(?P<name>\w+) (?P<built>\d) will be built when it is installed, from the generated recipe(?:: .* fits)?")
def _(universe, name, built, **_):
    return universe.chosen[name].built and universe.chosen[name].version == int(built)


@statement(r"the versions of the other packages leave no room for it")
def _(universe, name, newest, **_):
    wanted = packages(universe, name, None, f"=={newest}")
    others = {key: package for key, package in universe.chosen.items() if package and key != wanted[0].name}
    return not any(
        found[wanted[0].name] in wanted and others.items() <= found.items() for found in universe.solutions()
    )


@statement(r"that would have to come from conda, and the index's releases come first for this package")
def _(universe, name, newest, **_):
    return universe.table == "pypi-dependencies" and packages(universe, name, "conda's ", f"=={newest}")


@statement(r'did you mean "(?P<near>\w+)"\?')
def _(universe, near, **_):
    return packages(universe, near)


# These mark a cut or a step of the argument, and claim nothing.
statement(r"\.\.\.|take .*, for example|.* is locked")(lambda universe, **_: True)
