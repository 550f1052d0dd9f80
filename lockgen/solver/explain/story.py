"""A deduction told in a few lines, in terms of real packages."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from lockgen.base.wording import did_you_mean, listed
from lockgen.solver.engine import (
    AlignedWith,
    AnyNeed,
    CondaNeed,
    Node,
    Project,
    Reason,
    Refusal,
    Why,
    mask_of,
    ranks_in,
)
from lockgen.solver.explain.deduction import Cause, Choice, Deduction, Link, Restriction, package_of
from lockgen.solver.explain.phrases import (
    asker,
    floor_in,
    is_about_gpu,
    no_conda_package,
    no_conda_provider,
    no_release,
    refused,
    span,
    worded,
)
from lockgen.spec.rules.model import Rule

_MOST_LINES = 11
_BRIEF_LINES = 3
_CAUSES_AT_THE_TOP = 4
_CAUSES_BELOW = 3
_OWNERS = {frozenset(["conda"]): "conda's ", frozenset(["recipe"]): "a build of "}

# A part of the story yields its own parts instead of calling them, so a long chain needs no deep stack.
_Steps = Iterator["_Steps"]


class Story:
    def __init__(self, deduction: Deduction, *, brief: bool = False) -> None:
        """A `brief` story is about a lock that exists, and leaves out entries that bound nothing."""
        self._brief = brief
        self._deduction = deduction
        self._state = deduction.graph.state
        # Each line with how far it is from the main thread; the farthest go first when room is short.
        self._lines: dict[str, int] = {}
        self._pairs: dict[Hashable, str] = {}
        # By such a line: its package, the ranks that it names, and all that fail on the same other package.
        self._stumbling: dict[str, tuple[Choice, int, int]] = {}
        self._told: set[Hashable] = set()
        # What a fix might change: rules, opt-in recipes (with their notices), and the target's settings.
        self.rules: dict[str, Rule] = {}
        self.dormant: dict[str, str] = {}
        self.floors: dict[str, list[str]] = {}
        self.projects: dict[Project, None] = {}
        self.without_binary: set[str] = set()
        self.blames_python = False

    def tell(self, stuck: Choice) -> list[str]:
        first = self._deduction.required[stuck]
        stack = [
            self._dead(stuck, first.link.mask, 0, first.link.need, _CAUSES_AT_THE_TOP),
            self._restriction(first, 0),
        ]
        while stack:
            if step := next(stack[-1], None):
                stack.append(step)
            else:
                stack.pop()
        return [line + self._and_others(line) for line in self._shortened()]

    def _and_others(self, line: str) -> str:
        if line not in self._stumbling:
            return ""
        holder, named, failing = self._stumbling[line]
        others = self._versions(holder, failing) - self._versions(holder, named)
        are_all = self._versions(holder, self._deduction.ranks(holder) & ~failing) <= self._versions(holder, named)
        return f"; {'' if are_all else 'some of '}its other versions fail on that package too" if others else ""

    def _versions(self, choice: Choice, mask: int) -> set[object]:
        if isinstance(choice, str):
            return {self._deduction.builds(choice)[rank].version for rank in ranks_in(mask)}
        return {choice.project.ranking.candidates[rank].version for rank in ranks_in(mask)} if choice.project else set()

    def _shortened(self) -> list[str]:
        """Side threads go first. If the main thread is still too long, it loses its middle."""
        most = _BRIEF_LINES if self._brief else _MOST_LINES
        main = [line for line, distance in self._lines.items() if distance == 0]
        room = max(2, most - sum(distance < 0 for distance in self._lines.values()))
        middle = main[room // 2 : -(room - room // 2)] if len(main) > room else []
        kept = sorted((line for line in self._lines if line not in middle), key=lambda line: self._lines[line])[:most]
        return [line if line in kept else "..." for line in self._lines if line in kept or line in middle[:1]]

    def _say(self, line: str, distance: int) -> None:
        self._lines[line] = min(distance, self._lines.get(line, distance))

    def _is_new(self, key: Hashable) -> bool:
        new = key not in self._told
        self._told.add(key)
        return new

    def _dead(
        self, choice: Choice, mask: int, distance: int, need: AnyNeed | None, most: int = _CAUSES_BELOW
    ) -> _Steps:
        if not self._is_new((choice, mask)):
            return
        if isinstance(choice, Node) and choice.project:
            self.projects[choice.project] = None
        self.blames_python |= choice == "python" and distance == 0
        if self._brief:
            mask = mask & ~self._for_other_hardware(choice, mask) or mask
        if not mask:
            self._say(self._nothing_matches(choice, need), distance)
            return
        groups: dict[Hashable, list[tuple[int, Cause]]] = {}
        for rank in ranks_in(mask):
            if cause := self._deduction.causes.get((choice, rank)):
                groups.setdefault(_kind_of(cause), []).append((rank, cause))
        # Builds for other Pythons are always there, and matter only when there is nothing else.
        ordered = sorted(groups.values(), key=lambda group: _dullness(choice, group[0][1]))
        for at, group in enumerate(ordered[:most]):
            if at == 0 or not _is_routine(choice, group[0][1]):
                yield self._group(choice, group, distance + at)
        if isinstance(choice, Node) and choice.project and not choice.extra:
            if choice.project.buildable.dormant and (recipe := choice.project.buildable.written):
                self.dormant[recipe.name] = recipe.notice
            lacks_binary = any(isinstance(cause, Refusal) and cause.no_binary for (_, cause), *_ in ordered)
            if lacks_binary and not self._brief and not self._has_conda(choice.project, mask):
                self.without_binary.add(choice.project.name)
                self._say(no_conda_provider(self._state, choice.project, need), distance + 1)

    def _for_other_hardware(self, choice: Choice, mask: int) -> int:
        """Builds for a GPU that the target lacks, or for no GPU where it has one, never explain a version."""

        def is_other(rank: int) -> bool:
            refusal = self._deduction.refusal(choice, rank)
            is_cuda_build = isinstance(choice, str) and any(
                "cuda" in str(build.record.build) for build in self._deduction.builds(choice)[rank : rank + 1]
            )
            return is_about_gpu(refusal) or (is_cuda_build and not self._state.request.target.cuda)

        return mask_of(filter(is_other, ranks_in(mask)))

    def _group(self, choice: Choice, group: list[tuple[int, Cause]], distance: int) -> _Steps:
        cause = group[0][1]
        self.blames_python |= distance == 0 and isinstance(cause, Refusal) and cause.is_about_python
        if isinstance(cause, Restriction):
            yield self._restriction(cause, distance)
        elif _kind_of(cause) is Reason.REQUIRES_PYTHON:
            self._wrong_python(choice, distance)
        elif isinstance(cause, Refusal):
            self._note(cause.rule, cause.floor)
            alike = (
                rank
                for rank in ranks_in(self._deduction.ranks(choice))
                if self._deduction.refusal(choice, rank) == cause
            )
            text = refused(cause, self._state.request) + self._known_extras(choice, cause)
            self._say(f"{self._label(choice, mask_of(alike))} {text}", distance)
        else:
            links = [link for _, link in group if isinstance(link, Link) and link.target == cause.target]
            same = mask_of(rank for rank, link in group if isinstance(link, Link) and link.need == cause.need)
            if cause.need and not self._is_tie(choice, group[0][0], cause):
                self._needs(choice, same, cause, distance, others=mask_of(rank for rank, _ in group))
            self._note(cause.need.why if cause.need else None)
            yield self._dead(cause.target, cause.mask, distance, cause.need)
            others = mask_of(rank for link in links for rank in ranks_in(link.mask)) & ~cause.mask
            if others:
                yield self._dead(cause.target, others, distance + 1, cause.need)

    def _wrong_python(self, choice: Choice, distance: int) -> None:
        refusals = {rank: self._deduction.refusal(choice, rank) for rank in ranks_in(self._deduction.ranks(choice))}
        bounds = {
            rank: refusal.detail
            for rank, refusal in refusals.items()
            if refusal and refusal.reason is Reason.REQUIRES_PYTHON
        }
        shown = sorted(set(bounds.values()), key=lambda bound: (len(bound), bound))
        self._say(f"{self._label(choice, mask_of(bounds))} needs Python {listed(shown[:5], 'or')}", distance)

    def _needs(self, holder: Choice, ranks: int, link: Link, distance: int, *, others: int = 0) -> None:
        """One line for each pair of packages, however many versions of the first stumble on the second."""
        label = self._label(holder, ranks)
        if label and link.need:
            line = f"{label} {worded(link.need, brief=self._brief)}"
            first = self._pairs.setdefault(
                (package_of(holder), getattr(holder, "extra", ""), package_of(link.target)), line
            )
            self._say(first, distance)
            choice, named, failing = self._stumbling.get(first, (holder, ranks, 0))
            if choice == holder:
                self._stumbling[first] = holder, named, failing | ranks | others

    def _restriction(self, restriction: Restriction, distance: int) -> _Steps:
        if not self._is_new(restriction):
            return
        link, holder = restriction.link, restriction.holder
        self._note(link.need.why if link.need else None)
        if restriction.assumed:
            if link.need is None and (label := self._label(link.target, link.mask)):
                yield self._restriction(self._deduction.required[link.target], distance)
                self._say(f"{label} is locked" if self._brief else f"take {label}, for example", distance + 1)
        elif holder is None:
            if self._brief and link.mask == self._deduction.ranks(link.target):
                return
            if link.need and isinstance(link.need.why, AlignedWith):
                self._say(f"{package_of(link.target)} is kept at the same version as on {link.need.why.target}", -1)
            elif link.need and link.need.why:
                where = "conda's " if isinstance(link.need, CondaNeed) else ""
                verb = "allows only" if link.optional else "asks for"
                self._say(f"{asker(link.need.why)} {verb} {where}{link.need}", -1)
            elif link.need and link.target == "pip":
                self._say("every lock has conda's pip", distance)
        else:
            yield self._restriction(self._deduction.required[holder], distance)
            label = self._label(holder, restriction.holder_ranks)
            if link.need is None and isinstance(holder, str) and isinstance(link.target, Node) and link.target.project:
                self._say(f"{label} provides {link.target.project.name}, which can have only one provider", distance)
            elif not self._is_tie(holder, next(ranks_in(restriction.holder_ranks)), link):
                self._needs(holder, restriction.holder_ranks, link, distance)
            struck_out = self._deduction.required[holder].link.mask & ~restriction.holder_ranks
            if escapes := self._escapes(holder, struck_out, link):
                yield self._dead(holder, escapes, distance + 1, None)

    def _escapes(self, holder: Choice, struck_out: int, link: Link) -> int:
        """The holder's options that are out, and that would not have made the same demand."""

        def would_escape(rank: int) -> bool:
            cause = self._deduction.causes.get((holder, rank))
            if cause is None or _is_routine(holder, cause):
                return False
            if isinstance(cause, Refusal):
                return True
            if isinstance(holder, Node) and rank in holder.refusals:
                return False
            own = [other for other in self._deduction.links(holder, rank) if other.target == link.target]
            return not any(not other.mask & ~link.mask for other in own)

        return mask_of(filter(would_escape, ranks_in(struck_out)))

    def _is_tie(self, choice: Choice, rank: int, link: Link) -> bool:
        """A conda candidate needs its own builds, which goes without saying."""
        if not isinstance(choice, Node) or choice.project is None:
            return False
        return choice.project.ranking.candidates[rank].conda_name == link.target

    def _note(self, why: Why, floor: tuple[str, str] | None = None) -> None:
        if isinstance(why, Rule):
            self.rules[why.id] = why
        if floor:
            self.floors.setdefault(floor[0], []).append(floor[1])

    def _label(self, choice: Choice, mask: int) -> str:
        if isinstance(choice, str):
            builds = self._deduction.builds(choice)
            return f"conda's {choice} {span([builds[rank].version for rank in ranks_in(mask)][::-1])}" if builds else ""
        if choice.project is None:
            return ""
        candidates = [choice.project.ranking.candidates[rank] for rank in ranks_in(mask)]
        name = choice.project.name + (f"[{choice.extra}]" if choice.extra else "")
        owner = _OWNERS.get(frozenset(candidate.source for candidate in candidates), "")
        versions = sorted(candidate.version for candidate in candidates if candidate.version)
        return f"{owner}{name} {span(map(str, versions))}".strip()

    def _known_extras(self, choice: Choice, refusal: Refusal) -> str:
        if not isinstance(choice, Node) or not choice.project or refusal.reason is not Reason.MISSING_EXTRA:
            return ""
        read = choice.project.metadata
        extras = next(
            (read[candidate].extras for candidate in choice.project.ranking.candidates if candidate in read), ()
        )
        near = did_you_mean(choice.extra, {*extras} - {choice.extra})
        return f"; {near}" if near else f"; the newest has {listed(extras[:10])}" if extras else ""

    def _has_conda(self, project: Project, mask: int) -> bool:
        return any(project.ranking.candidates[rank].kind == "conda" for rank in ranks_in(mask))

    def _nothing_matches(self, choice: Choice, need: AnyNeed | None) -> str:
        if isinstance(choice, str):
            self._note(None, floor_in(choice, need))
            return no_conda_package(self._state, choice, need)
        assert choice.project
        return no_release(self._state, choice.project, need)


def _kind_of(cause: Cause) -> Hashable:
    if isinstance(cause, Link):
        return (package_of(cause.target) or cause.target, isinstance(cause.target, Node) and cause.target.extra)
    if isinstance(cause, Refusal):
        return cause.reason if cause.reason is Reason.REQUIRES_PYTHON else cause
    return cause


def _is_routine(choice: Choice, cause: Cause) -> bool:
    return isinstance(choice, str) and isinstance(cause, Refusal) and (cause.no_binary or choice == "python")


def _dullness(choice: Choice, cause: Cause) -> tuple[bool, bool]:
    return _is_routine(choice, cause), _kind_of(cause) is Reason.REQUIRES_PYTHON
