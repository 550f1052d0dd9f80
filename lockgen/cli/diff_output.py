"""Prints the differences between two locks as text tables, as Markdown for a pull request, and as JSON."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, NamedTuple, get_args

from lockgen.base.names import MAIN_GROUP
from lockgen.base.wording import counted, listed
from lockgen.cli import output
from lockgen.lock.diff import Kind, PackageChange, Pin, RuleChange, SettingChange, SettingKind

if TYPE_CHECKING:
    from lockgen.spec.rules.model import Rule

_RISK_WORDS = {
    "downgrade": "downgraded",
    "hash": "same file name, other hash",
    "origin": "new origin",
    "build": "now built from source",
}
_PACKAGE_HEADER = ("package", "change", "old", "new", "targets")
_SETTING_HEADER = ("name", "kind", "old", "new", "targets")
_RULE_HEADER = ("learnt rule", "change", "holds", "because")
_SHORT_HASH = 12
_MOST_NAMES = 4
_MOST_ROWS = 8
_MOST_NAMES_IN_A_LINE = 20
# Packages are shown in these sections, in this order.
_SECTIONS = _IN_SPEC, _RISKY, _IN_GROUPS, _NEW_PACKAGES, _REST = range(5)
_SHORT_SECTIONS = {_IN_GROUPS: "changes in groups", _NEW_PACKAGES: "new dependencies", _REST: "other changes"}


class ProofChange(NamedTuple):
    """The checks that had passed on a target's old packages, and those that have passed on its new packages."""

    old: tuple[str, ...]
    new: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    """Everything that `lockgen diff` reports."""

    packages: Sequence[PackageChange]
    settings: Sequence[SettingChange]
    rules: Sequence[RuleChange]
    # The proof of each target in the new lock, whether or not it changed.
    proofs: Mapping[str, ProofChange]
    # For each target of the new lock, the distributions of which it has another version than the `model` target.
    differences: Mapping[str, Sequence[str]]
    model: str


@dataclass
class _Row:
    """One change of a package, which may be the same on several targets."""

    # The name, the kind of change, the old state and the new state.
    cells: tuple[str, ...]
    is_risky: bool
    changes: list[PackageChange] = field(default_factory=list)

    @property
    def section(self) -> int:
        own = [pin for change in self.changes if change.in_spec and (pin := change.new or change.old)]
        if any(MAIN_GROUP in pin.groups for pin in own):
            return _IN_SPEC
        if self.is_risky or own:
            return _RISKY if self.is_risky else _IN_GROUPS
        return _NEW_PACKAGES if self.changes[0].kind == "added" else _REST

    @property
    def targets(self) -> str:
        return ", ".join(change.target for change in self.changes)

    @property
    def brought_in_by(self) -> str:
        """Return what requires a new package, such as "orbax-checkpoint (for flax)"."""
        dependents: set[str] = set()
        entries: set[str] = set()
        for change in self.changes:
            if not change.in_spec:
                dependents.update(change.needed_by)
                entries.update(change.entries)
        entries -= {name.partition("[")[0] for name in dependents}
        return _first_names(dependents) + (f" (for {_first_names(entries)})" if entries else "")


def show_changes(changes: Sequence[PackageChange]) -> None:
    """Print what a solve changed. Unless --verbose is given, a long section that matters little takes one line."""
    rows = _package_rows(changes)
    sizes = Counter(row.section for row in rows)
    folded = [section for section in _SHORT_SECTIONS if sizes[section] > _MOST_ROWS and output.verbosity() <= 0]
    _show_package_table([row for row in rows if row.section not in folded])
    for section in folded:
        # conda's ml_dtypes on one target and the wheel ml-dtypes on another are one package to the reader.
        names = sorted({row.cells[0].replace("_", "-") for row in rows if row.section == section})
        more = ", and more, which -v lists" if names[_MOST_NAMES_IN_A_LINE:] else ""
        output.show(f"  {_SHORT_SECTIONS[section]} ({len(names)}): {', '.join(names[:_MOST_NAMES_IN_A_LINE])}{more}")


def _show_package_table(rows: Sequence[_Row]) -> None:
    """Print the rows with `!` before each risk, or nothing if there are none."""
    if not rows:
        return
    header = [f"  {_PACKAGE_HEADER[0]}", *_PACKAGE_HEADER[1:]]
    header.append("brought in by" if any(row.brought_in_by for row in rows) else "")
    table = []
    for row in rows:
        name, *rest = row.cells
        table.append([f"{'!' if row.is_risky else ' '} {name}", *rest, row.targets, row.brought_in_by])
    output.show_table(header, table)
    if any(row.is_risky for row in rows):
        output.remark("note", "! marks a change that deserves a second look")


def show_text(comparison: Comparison) -> None:
    """Print the comparison as tables for a terminal."""
    _show_package_table(_package_rows(comparison.packages))
    for header, rows in ((_RULE_HEADER, _rule_rows(comparison)), (_SETTING_HEADER, _setting_rows(comparison))):
        if rows:
            output.show()
            output.show_table(header, rows)
    if any(proof.old or proof.new for proof in comparison.proofs.values()):
        for targets, verdict, checks in _proof_rows(comparison):
            output.remark("proof", f"{targets}: {verdict}" + (f": {checks}" if checks else ""))
    for target, differences in comparison.differences.items():
        output.remark("differs", f"unlike {comparison.model}, {target} has {listed(differences)}")
    output.remark("changes", _summary(comparison))


def show_markdown(comparison: Comparison) -> None:
    """Print the comparison for a pull request: first what a reviewer must read, and then the rest, folded."""
    summary = _summary(comparison)
    output.show(f"**Lock changes:** {summary}")
    if summary == "none":
        return
    rows = _package_rows(comparison.packages)
    in_spec, risky, in_groups, added, rest = ([row for row in rows if row.section == section] for section in _SECTIONS)
    sections = {
        "The spec's own packages": _markdown_packages(in_spec),
        "Other packages to check": _markdown_packages(risky),
        "Learnt rules": _markdown_table(_RULE_HEADER, _rule_rows(comparison)),
        "Proof": _markdown_proofs(comparison),
        "Variables, settings and build requirements": _markdown_table(_SETTING_HEADER, _setting_rows(comparison)),
        "The groups' packages": _markdown_packages(in_groups),
        "New packages": _markdown_packages(added),
    }
    lines = []
    for title, body in sections.items():
        if body:
            lines += ["", f"### {title}", "", *body]
    if rest:
        count = counted(len({row.cells[0] for row in rest}), "other package")
        lines += ["", "<details>", f"<summary>{count}</summary>", "", *_markdown_packages(rest), "", "</details>", ""]
    for line in lines:
        output.show(line)


def comparison_as_json(comparison: Comparison) -> dict[str, object]:
    """Return the comparison as `--json` prints it."""
    data: dict[str, object] = {"changes": as_json(comparison.packages)}
    for kind in get_args(SettingKind):
        data[kind] = [asdict(change) for change in comparison.settings if change.kind == kind]
    data["learnt_rules"] = [_rule_as_json(change) for change in comparison.rules]
    data["proofs"] = {target: proof._asdict() for target, proof in comparison.proofs.items()}
    data["differences"] = {"from": comparison.model, "targets": comparison.differences}
    return data


def as_json(changes: Sequence[PackageChange]) -> list[dict[str, object]]:
    """Return the changed packages as `--json` prints them."""
    return [{**asdict(change), "flags": list(change.flags)} for change in changes]


def _summary(comparison: Comparison) -> str:
    """Return a line such as "2 added, 1 upgraded; 1 variable". A package counts once, on however many targets."""
    kinds = Counter(kind for kind, _ in {(change.kind, change.name) for change in comparison.packages})
    packages = ", ".join(f"{kinds[kind]} {kind}" for kind in get_args(Kind) if kinds[kind])
    risky = {change.name for change in comparison.packages if change.risks}
    if risky:
        packages += f" ({len(risky)} to check)"
    others = Counter(_noun_for(kind) for kind, _ in {(change.kind, change.name) for change in comparison.settings})
    others["learnt rule"] = len(comparison.rules)
    others["proof"] = sum(proof.old != proof.new for proof in comparison.proofs.values())
    rest = [counted(count, noun) for noun, count in sorted(others.items()) if count]
    return "; ".join(filter(None, [packages, f"{listed(rest)} changed" if rest else ""])) or "none"


def _noun_for(kind: SettingKind) -> str:
    return kind.removesuffix("s").replace("_", " ")


def _first_names(names: Iterable[str]) -> str:
    names = sorted(names)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _package_rows(changes: Sequence[PackageChange]) -> list[_Row]:
    """Return one row for each change that is the same on several targets, the most important first."""
    rows: dict[tuple[str, ...], _Row] = {}
    for change in changes:
        words = [change.kind, *(_RISK_WORDS[risk] for risk in change.risks)]
        if "source" in change.flags and not {"origin", "build"} & set(change.risks):
            words.append("changed source")
        with_origin = "origin" in change.risks
        old, new = _describe(change.old, change.new, with_origin), _describe(change.new, change.old, with_origin)
        cells = (change.name, ", ".join(dict.fromkeys(words)), old, new)
        rows.setdefault(cells, _Row(cells, bool(change.risks))).changes.append(change)
    return sorted(rows.values(), key=lambda row: (row.section, not row.is_risky, row.cells))


def _describe(pin: Pin | None, other: Pin | None, with_origin: bool) -> str:
    """Return a pin's version and source, and whatever else tells it from the other lock's pin."""
    if pin is None:
        return "-"
    words = [pin.version, pin.source]
    if with_origin:
        words.append(f"from {pin.origin}")
    elif other and pin.source == other.source:
        if pin.source == "git":
            words.append(pin.build[:_SHORT_HASH])
        elif pin.version == other.version and pin.build != other.build:
            words.append(pin.build)
        elif pin.version == other.version and pin.sha256 and pin.sha256 != other.sha256:
            words.append(f"sha256:{pin.sha256[:_SHORT_HASH]}")
    if pin.groups != (other.groups if other else ("main",)):
        words.append(f"[{', '.join(pin.groups)}]")
    return " ".join(words)


def _setting_rows(comparison: Comparison) -> list[list[str]]:
    targets: dict[tuple[str, ...], list[str]] = {}
    for change in comparison.settings:
        old, new = ("-" if value is None else value or '""' for value in (change.old, change.new))
        targets.setdefault((change.name, _noun_for(change.kind), old, new), []).append(change.target)
    return [[*cells, ", ".join(names)] for cells, names in targets.items()]


def _rule_rows(comparison: Comparison) -> list[list[str]]:
    from lockgen.project.learnt import learnt_evidence, learnt_headline

    def effect_of(rule: Rule) -> str:
        # A user may have added a rule of any shape to the file.
        return learnt_headline(rule) if rule.learnt else rule.digest

    rows = []
    for change in comparison.rules:
        rule = change.rule
        effect = effect_of(rule) + (f" (before: {effect_of(change.former)})" if change.former else "")
        rows.append([rule.id, change.kind, effect, "; ".join(learnt_evidence(rule)) if rule.learnt else rule.reason])
    return rows


def _rule_as_json(change: RuleChange) -> dict[str, object]:
    rule = change.rule
    return {
        "id": rule.id,
        "kind": change.kind,
        "rule": json.loads(rule.digest),
        "former": json.loads(change.former.digest) if change.former else None,
        "reason": rule.reason,
        "basis": rule.basis,
        "learnt": rule.learnt._asdict() if rule.learnt else None,
    }


def _proof_rows(comparison: Comparison) -> list[tuple[str, str, str]]:
    """Return the targets, the verdict and the checks for each different state of a proof."""
    targets: dict[tuple[str, str], list[str]] = {}
    for target, proof in comparison.proofs.items():
        lost = [check for check in proof.old if check not in proof.new]
        if proof.new:
            targets.setdefault(("these checks passed", ", ".join(proof.new)), []).append(target)
        if lost:
            targets.setdefault(("these checks passed on the old lock only", ", ".join(lost)), []).append(target)
        if not proof.new and not lost:
            targets.setdefault(("no check has run", ""), []).append(target)
    rows = [(", ".join(names), verdict, checks) for (verdict, checks), names in targets.items()]
    return sorted(rows, key=lambda row: not row[2])


def _markdown_proofs(comparison: Comparison) -> list[str]:
    lines = []
    for targets, verdict, checks in _proof_rows(comparison):
        lines.append(f"- On {_code(targets)}, {verdict}" + (f": {_code(checks)}" if checks else "."))
    for target, differences in comparison.differences.items():
        lines.append(f"- Unlike {_code(comparison.model)}, {_code(target)} has {listed(map(_code, differences))}.")
    return lines


def _markdown_packages(rows: Sequence[_Row]) -> list[str]:
    has_dependents = any(row.brought_in_by for row in rows)
    table = []
    for row in rows:
        name, what, old, new = row.cells
        cells = [_code(name), f":warning: **{what}**" if row.is_risky else what, *map(_code, (old, new, row.targets))]
        table.append([*cells, _code(row.brought_in_by or "-")] if has_dependents else cells)
    return _markdown_table([*_PACKAGE_HEADER, *["brought in by"] * has_dependents], table, is_markup=True)


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, is_markup: bool = False) -> list[str]:
    """Return the lines of a table, or none if it has no rows. Unless the cells are markup, each becomes a code span."""
    if not rows:
        return []
    table = [[title.capitalize() for title in header], ["---"] * len(header)]
    table += [list(row if is_markup else map(_code, row)) for row in rows]
    return [f"| {' | '.join(cells)} |" for cells in table]


def _code(text: str) -> str:
    """Return a code span, so that a lock's text cannot become a link, a mention or the end of a cell."""
    text = text.replace("\\", "\\\\").replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"`{text}`" if len(fence) == 1 else f"{fence} {text} {fence}"
