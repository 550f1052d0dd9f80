"""Tells a deduction in a few lines, in terms of real packages."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lockgen.base.wording import did_you_mean, listed
from lockgen.project.learnt import learnt_evidence
from lockgen.solver.engine import (
    AlignedWith,
    AnyNeed,
    Candidate,
    Node,
    Project,
    Reason,
    Refusal,
    Why,
    mask_of,
    ranks_in,
)
from lockgen.solver.explain import phrases
from lockgen.solver.explain.deduction import Cause, Choice, Deduction, Link, Restriction, package_of
from lockgen.spec.rules.model import Rule

_MOST_LINES = 11
_BRIEF_LINES = 3
_CAUSES_AT_THE_TOP = 4
_CAUSES_BELOW = 3
# Each line has a distance from the main argument, and the farthest are cut first. The spec's own lines are never cut.
_FROM_THE_SPEC = -1
_SOURCE_PREFIXES = {frozenset(["conda"]): "conda's ", frozenset(["recipe"]): "a build of "}

# A part of the story yields its own parts instead of calling them, so that a long chain needs no deep stack.
_Steps = Iterator["_Steps"]


@dataclass
class Blame:
    """Lists what a story has blamed, from which the hints learn what to try changing."""

    rules: dict[str, Rule] = field(default_factory=dict)
    # By setting of the target, these are the values that something needed.
    floors: dict[str, list[str]] = field(default_factory=dict)
    # These are the recipes that the spec has not opted in to, each with its warning.
    opt_in_recipes: dict[str, str] = field(default_factory=dict)
    projects: dict[str, Project] = field(default_factory=dict)
    without_binary: set[str] = field(default_factory=set)
    compilable: list[str] = field(default_factory=list)
    # These are the projects that can be locked only if their build code may run.
    needs_allow_build: set[str] = field(default_factory=set)
    python: bool = False


class _SharedFailure(NamedTuple):
    """Records which ranks a line names, and all the ranks of the same package that fail on the same dependency."""

    dependent: Choice
    named: int
    failing: int


class Story:
    """Turns the causes behind a dead end into lines. A `brief` story explains a held package, and is much shorter."""

    def __init__(self, deduction: Deduction, *, brief: bool = False) -> None:
        self.blame = Blame()
        self._brief = brief
        self._deduction = deduction
        self._view = deduction.view
        self._request = deduction.view.request
        self._distances: dict[str, int] = {}
        self._line_for_pair: dict[Hashable, str] = {}
        self._shared_failures: dict[str, _SharedFailure] = {}
        self._told: set[Hashable] = set()

    def tell(self, stuck: Choice) -> list[str]:
        """Return lines that say why `stuck` is required, and why none of its options is possible."""
        first = self._deduction.required[stuck]
        stack = [
            self._tell_ruled_out(stuck, first.link.mask, 0, first.link.need, _CAUSES_AT_THE_TOP),
            self._tell_restriction(first, 0),
        ]
        while stack:
            step = next(stack[-1], None)
            if step:
                stack.append(step)
            else:
                stack.pop()
        return [line + self._other_versions_too(line) for line in self._shortened()]

    def _say(self, line: str, distance: int) -> None:
        self._distances[line] = min(distance, self._distances.get(line, distance))

    def _is_untold(self, key: Hashable) -> bool:
        is_new = key not in self._told
        self._told.add(key)
        return is_new

    def _shortened(self) -> list[str]:
        """Cut side arguments first. If the main argument is still too long, replace its middle by dots."""
        distances = self._distances
        most = _BRIEF_LINES if self._brief else _MOST_LINES
        main = [line for line, distance in distances.items() if distance == 0]
        room = max(2, most - sum(distance == _FROM_THE_SPEC for distance in distances.values()))
        middle = main[room // 2 : -(room - room // 2)] if len(main) > room else []
        kept = sorted((line for line in distances if line not in middle), key=distances.__getitem__)[:most]
        return [line if line in kept else "..." for line in distances if line in kept or line in middle[:1]]

    def _other_versions_too(self, line: str) -> str:
        if line not in self._shared_failures:
            return ""
        dependent, named, failing = self._shared_failures[line]
        named_versions = self._versions(dependent, named)
        if self._versions(dependent, failing) <= named_versions:
            return ""
        do_all_fail = self._versions(dependent, self._deduction.ranks(dependent) & ~failing) <= named_versions
        return f"; {'' if do_all_fail else 'some of '}its other versions fail on that package too"

    def _versions(self, choice: Choice, mask: int) -> set[object]:
        if isinstance(choice, str):
            return {self._deduction.builds(choice)[rank].version for rank in ranks_in(mask)}
        candidates = choice.project.ranking.candidates_in(mask) if choice.project else ()
        return {candidate.version for candidate in candidates}

    def _tell_ruled_out(
        self, choice: Choice, mask: int, distance: int, need: AnyNeed | None, most_causes: int = _CAUSES_BELOW
    ) -> _Steps:
        """Say why the options in `mask`, which are those that `need` accepts, are all ruled out."""
        if not self._is_untold((choice, mask)):
            return
        project = choice.project if isinstance(choice, Node) else None
        if project:
            self.blame.projects[project.name] = project
        self.blame.python |= choice == "python" and distance == 0
        if self._brief:
            mask = mask & ~self._for_other_hardware(choice, mask) or mask
        if not mask:
            self._say(self._nothing_matches(choice, need), distance)
        groups = self._group_by_cause(choice, mask)
        for at, group in enumerate(groups[:most_causes]):
            if at == 0 or not _is_routine(choice, group[0][1]):
                yield self._tell_group(choice, group, distance + at)
        if isinstance(choice, Node) and project and not choice.extra:
            self._tell_other_sources(project, mask, [group[0][1] for group in groups], distance, need)

    def _group_by_cause(self, choice: Choice, mask: int) -> list[list[tuple[int, Cause]]]:
        """Group ranks with similar causes. Builds for other Pythons come last, since there are always some."""
        groups: dict[Hashable, list[tuple[int, Cause]]] = {}
        for rank in ranks_in(mask):
            cause = self._deduction.causes.get((choice, rank))
            if cause:
                groups.setdefault(_kind_of(cause), []).append((rank, cause))

        def lateness(group: list[tuple[int, Cause]]) -> tuple[bool, bool]:
            cause = group[0][1]
            return _is_routine(choice, cause), _kind_of(cause) is Reason.REQUIRES_PYTHON

        return sorted(groups.values(), key=lateness)

    def _tell_other_sources(
        self, project: Project, mask: int, causes: list[Cause], distance: int, need: AnyNeed | None
    ) -> None:
        """Say where else a distribution might be had: from its makers' page, from a recipe, or not from conda."""
        if self._brief:
            return
        removed = phrases.removed_releases(project, need)
        if removed:
            self._say(removed, distance)
        recipe = project.buildable.written
        if mask and recipe and project.buildable.awaits_opt_in:
            self.blame.opt_in_recipes[recipe.name] = recipe.notice
        lacks_binary = any(isinstance(cause, Refusal) and cause.no_binary for cause in causes)
        if lacks_binary and project.buildable.candidates:
            self.blame.compilable.append(project.buildable.main)
        if lacks_binary and not any(candidate.kind == "conda" for candidate in project.ranking.candidates_in(mask)):
            self.blame.without_binary.add(project.name)
            self._say(phrases.no_conda_provider(self._request, project, need), distance + 1)

    def _for_other_hardware(self, choice: Choice, mask: int) -> int:
        """Return the builds for a GPU that the target lacks, or for no GPU where it has one."""

        def is_for_other_hardware(rank: int) -> bool:
            if phrases.is_about_gpu(self._deduction.refusal(choice, rank)):
                return True
            builds = self._deduction.builds(choice)[rank : rank + 1] if isinstance(choice, str) else ()
            return not self._request.target.cuda and any("cuda" in build.build for build in builds)

        return mask_of(filter(is_for_other_hardware, ranks_in(mask)))

    def _tell_group(self, choice: Choice, group: list[tuple[int, Cause]], distance: int) -> _Steps:
        first_rank, cause = group[0]
        if isinstance(cause, Restriction):
            yield self._tell_restriction(cause, distance)
        elif isinstance(cause, Refusal):
            self._tell_refusal(choice, cause, distance)
        else:
            links = [(rank, link) for rank, link in group if isinstance(link, Link)]
            if cause.need and not self._is_own_build(choice, first_rank, cause):
                same_need = mask_of(rank for rank, link in links if link.need == cause.need)
                self._tell_need(choice, same_need, cause, distance, failing=mask_of(rank for rank, _ in links))
            self._blame_origin(cause.need.why if cause.need else None)
            yield self._tell_ruled_out(cause.target, cause.mask, distance, cause.need)
            # The other versions in the group may accept further releases of the dependency, which fail as well.
            further = 0
            for _, link in links:
                if link.target == cause.target:
                    further |= link.mask & ~cause.mask
            if further:
                yield self._tell_ruled_out(cause.target, further, distance + 1, cause.need)

    def _tell_refusal(self, choice: Choice, refusal: Refusal, distance: int) -> None:
        self.blame.python |= distance == 0 and refusal.is_about_python
        refusals = {rank: self._deduction.refusal(choice, rank) for rank in ranks_in(self._deduction.ranks(choice))}
        alike = {rank: other for rank, other in refusals.items() if other and _kind_of(other) == _kind_of(refusal)}
        label = self._label(choice, mask_of(alike))
        if refusal.reason is Reason.REQUIRES_PYTHON:
            bounds = sorted({other.detail for other in alike.values()}, key=lambda bound: (len(bound), bound))
            self._say(f"{label} needs Python {listed(bounds[:5], 'or')}", distance)
            return
        self._say(
            f"{label} {phrases.describe_refusal(refusal, self._request)}{self._extras(choice, refusal)}", distance
        )
        self._blame_origin(refusal.rule)
        self._blame_floor(refusal.floor)
        if refusal.reason in (Reason.DYNAMIC_METADATA, Reason.PROJECT_NEEDS_COMPILER, Reason.DYNAMIC_SDIST):
            self.blame.needs_allow_build.add(package_of(choice) or "")

    def _tell_need(self, dependent: Choice, ranks: int, link: Link, distance: int, *, failing: int = 0) -> None:
        """Say one line for each pair of packages, however many versions of the first fail on the second."""
        label = self._label(dependent, ranks)
        if not label or not link.need:
            return
        extra = dependent.extra if isinstance(dependent, Node) else ""
        line = f"{label} {phrases.describe_need(link.need, self._request.spec, brief=self._brief)}"
        line = self._line_for_pair.setdefault((package_of(dependent), extra, package_of(link.target)), line)
        self._say(line, distance)
        shared = self._shared_failures.get(line, _SharedFailure(dependent, ranks, 0))
        if shared.dependent == dependent:
            self._shared_failures[line] = shared._replace(failing=shared.failing | ranks | failing)

    def _tell_restriction(self, restriction: Restriction, distance: int) -> _Steps:
        if not self._is_untold(restriction):
            return
        link, dependent = restriction.link, restriction.dependent
        self._blame_origin(link.need.why if link.need else None)
        if restriction.assumed:
            label = self._label(link.target, link.mask)
            if link.need is None and label:
                yield self._tell_restriction(self._deduction.required[link.target], distance)
                self._say(f"{label} is locked" if self._brief else f"take {label}, for example", distance + 1)
        elif dependent is None:
            self._tell_root(link, distance)
        else:
            required, ranks = self._deduction.required[dependent], restriction.dependent_ranks
            yield self._tell_restriction(required, distance)
            provided = link.target.project if isinstance(link.target, Node) else None
            if link.need is None and isinstance(dependent, str) and provided:
                label = self._label(dependent, ranks)
                self._say(f"{label} provides {provided.name}, which can have only one provider", distance)
            elif not self._is_own_build(dependent, next(ranks_in(ranks)), link):
                self._tell_need(dependent, ranks, link, distance)
            alternatives = self._without_the_need(dependent, required.link.mask & ~ranks, link)
            if alternatives:
                yield self._tell_ruled_out(dependent, alternatives, distance + 1, None)

    def _tell_root(self, link: Link, distance: int) -> None:
        need = link.need
        if need is None or (self._brief and link.mask == self._deduction.ranks(link.target)):
            return
        if isinstance(need.why, AlignedWith):
            self._say(f"{package_of(link.target)} is kept at the same version as on {need.why.target}", _FROM_THE_SPEC)
        elif need.why:
            verb = "allows only" if link.optional else "asks for"
            self._say(phrases.describe_root(need, self._request.spec, verb=verb), _FROM_THE_SPEC)
            if isinstance(need.why, Rule) and need.why.learnt and not self._brief:
                for line in learnt_evidence(need.why):
                    self._say(f"  {line}", distance + 1)
        elif link.target == "pip":
            self._say("every lock has conda's pip", distance)

    def _without_the_need(self, dependent: Choice, ruled_out: int, link: Link) -> int:
        """Return those ruled-out options of a dependent that would not have had this need, and so must be explained."""

        def lacks_the_need(rank: int) -> bool:
            cause = self._deduction.causes.get((dependent, rank))
            if cause is None or _is_routine(dependent, cause):
                return False
            if isinstance(cause, Refusal):
                return True
            if isinstance(dependent, Node) and rank in dependent.refusals:
                return False
            own = [other for other in self._deduction.links(dependent, rank) if other.target == link.target]
            return all(other.mask & ~link.mask for other in own)

        return mask_of(filter(lacks_the_need, ranks_in(ruled_out)))

    def _is_own_build(self, choice: Choice, rank: int, link: Link) -> bool:
        """Say whether a link only leads from a conda candidate to its own builds, which goes without saying."""
        if not isinstance(choice, Node) or choice.project is None:
            return False
        return choice.project.ranking.candidates[rank].conda_name == link.target

    def _blame_origin(self, why: Why) -> None:
        if isinstance(why, Rule):
            self.blame.rules[why.id] = why

    def _blame_floor(self, floor: tuple[str, str] | None) -> None:
        if floor:
            self.blame.floors.setdefault(floor[0], []).append(floor[1])

    def _label(self, choice: Choice, mask: int) -> str:
        """Return a package's name with the versions in `mask`. A choice that is no real package has no label."""
        if isinstance(choice, str):
            builds = self._deduction.builds(choice)
            if not builds:
                return ""
            newest_first = [builds[rank].version for rank in ranks_in(mask)]
            return f"conda's {choice} {phrases.version_span(reversed(newest_first))}"
        if choice.project is None:
            return ""
        candidates = list(choice.project.ranking.candidates_in(mask))
        name = choice.project.name + (f"[{choice.extra}]" if choice.extra else "")
        prefix = _SOURCE_PREFIXES.get(frozenset(candidate.source for candidate in candidates), "")
        versions = sorted(each.version for each in candidates if each.version and not _is_unversioned_tree(each))
        return f"{prefix}{name} {phrases.version_span(map(str, versions))}".strip()

    def _extras(self, choice: Choice, refusal: Refusal) -> str:
        """After a refusal for a missing extra, return what the user may have meant."""
        if not isinstance(choice, Node) or not choice.project or refusal.reason is not Reason.MISSING_EXTRA:
            return ""
        read = choice.project.metadata
        best = next((candidate for candidate in choice.project.ranking.candidates if candidate in read), None)
        extras = read[best].extras if best else ()
        near = did_you_mean(choice.extra, {*extras} - {choice.extra})
        if near:
            return f"; {near}"
        return f"; the newest has {listed(extras[:10])}" if extras else ""

    def _nothing_matches(self, choice: Choice, need: AnyNeed | None) -> str:
        if isinstance(choice, str):
            self._blame_floor(phrases.floor_for(choice, need))
            return phrases.no_conda_package(self._view, choice, need)
        assert choice.project
        return phrases.no_release(self._view, choice.project, need)


def _is_unversioned_tree(candidate: Candidate) -> bool:
    return candidate.kind == "tree" and candidate.version_unknown


def _kind_of(cause: Cause) -> Hashable:
    """Return a key that is equal for causes that one line can tell."""
    if isinstance(cause, Link):
        return (package_of(cause.target) or cause.target, isinstance(cause.target, Node) and cause.target.extra)
    if isinstance(cause, Refusal) and cause.reason is Reason.REQUIRES_PYTHON:
        return cause.reason
    return cause


def _is_routine(choice: Choice, cause: Cause) -> bool:
    """Say whether a conda build is out merely because it is another Python, or is for another Python."""
    return isinstance(choice, str) and isinstance(cause, Refusal) and (cause.no_binary or choice == "python")
