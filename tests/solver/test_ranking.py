"""Bounds become sets of ranks by bisection, which must agree with asking `packaging` about every version."""

import random
from itertools import product

import pytest
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version
from rattler import BuildString, PackageRecord, RepoDataRecord

from lockgen.solver.engine import indexes_matching
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.needs import Need
from lockgen.solver.engine.preference import IndexCandidates, Preference
from lockgen.sources.conda.package import CondaPackage

SPELLINGS = [
    "".join(parts)
    for parts in product(
        ("0.9", "1", "1.0.1", "1.1", "2.0", "1!1.0"),
        ("", "a1", "rc1"),
        ("", ".post1"),
        ("", ".dev0", ".dev1"),
        ("", "+a"),
    )
]


@pytest.mark.parametrize("operator", ["==", "!=", "~=", "<", "<=", ">", ">=", "==="])
def test_a_mask_holds_exactly_the_versions_that_the_bound_allows(operator):
    versions = sorted(map(Version, SPELLINGS), reverse=True)
    from_conda = [Candidate("conda", version, conda_name="x") for version in random.Random(0).sample(versions, 20)]
    ranking = IndexCandidates([Candidate("wheel", version) for version in versions]).ranking(
        from_conda, Preference(), None
    )
    compared = 0
    for text in [*SPELLINGS, "1.0", "1.0.0", "1.*", "1.0.*", "1.0.0.*", "0.*", "1!1.*", "3.*", "v1.0"]:
        try:
            bound = SpecifierSet(operator + text)
        except InvalidSpecifier:
            continue
        expected = ranking.select(lambda candidate, bound=bound: bound.contains(candidate.version, prereleases=True))
        assert ranking.mask(Need("x", bound)) == expected, bound
        compared += 1
    assert compared > 50


def test_a_long_list_of_builds_is_bisected_to_the_same_matches():
    records = (
        PackageRecord("lib", f"1.{at // 2}", BuildString(f"h_{at % 2}"), 0, "noarch") for at in reversed(range(80))
    )
    builds = [
        CondaPackage(RepoDataRecord(record, "x-1-0.conda", "http://127.0.0.1/x.conda", "http://127.0.0.1"), "")
        for record in records
    ]
    bounds = [f"{sign}1.{minor}" for sign in (">", ">=", "<", "<=", "==", "!=") for minor in (0, 17, 39, 50)]
    others = ["1.2.*", "==1.2 h_1", ">=1.30|<1.2", ">=1.3,<1.5.0a0", "==1.*"]
    for bound in (*bounds, *(f"{first},{second}" for first in bounds for second in bounds), *others):
        expected = [at for at, build in enumerate(builds) if build.matches(f"lib {bound}")]
        assert indexes_matching(builds, f"lib {bound}") == expected, bound
