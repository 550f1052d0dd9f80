"""Carries over those of pixi's tasks that mean the same to /bin/sh, and names the others."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from lockgen.base import secrets
from lockgen.base.toml import Value
from lockgen.base.variables import Expanded
from lockgen.edit.importers.draft import Draft
from lockgen.edit.importers.packages import text_list
from lockgen.spec.schema import ENVIRONMENT_NAME

_KEPT_KEYS = ("cmd", "depends-on", "depends_on", "cwd", "env")
# Without these a task does the same, though it is never skipped as up to date.
_HARMLESS_KEYS = ("description", "inputs", "outputs")


def read_pixi_tasks(draft: Draft, features: Sequence[Value]) -> None:
    """Add the tasks of these features. Of two with one name, the first is kept."""
    tasks: dict[str, Value] = {}
    lost: dict[str, str] = {}
    for feature in features:
        for name, value in feature["tasks"].table().items():
            if tasks.setdefault(name, value).raw != value.raw:
                draft.not_carried(value.origin, f"this task {name}", f"the one at {tasks[name].origin} has its name")
        for selector, table in feature["target"].table().items():
            for name, value in table["tasks"].table().items():
                if not selector.startswith("win"):
                    lost[name] = "it differs between platforms"
                    tasks.setdefault(name, value)
    lost |= {name: why for name, value in tasks.items() if (why := _obstacle(name, value))}
    while more := {
        name: f"it depends on {other}"
        for name in tasks.keys() - lost.keys()
        for other in _depends_on(tasks[name])
        if other in lost or other not in tasks
    }:
        lost |= more
    for name, value in tasks.items():
        if name in lost:
            draft.not_carried(value.origin, f"the task {name}", lost[name])
        else:
            draft.tasks[name] = _converted(value, draft.folder)


def _command(task: Value) -> str:
    """Return a task's line. pixi joins a list of words with spaces, and quotes none of them."""
    written = task["cmd"] if isinstance(task.raw, dict) else task
    return " ".join(word.text(free=True) or "" for word in written.one_or_more() if not isinstance(word.raw, dict))


def _dependencies(task: Value) -> list[Value]:
    if isinstance(task.raw, list):
        return [item for item in task.items() if isinstance(item.raw, dict)]
    return [*task["depends-on"].one_or_more(), *task["depends_on"].one_or_more()]


def _depends_on(task: Value) -> list[str]:
    return [name for item in _dependencies(task) for name in text_list(item["task"] if item["task"].given else item)]


def _obstacle(name: str, task: Value) -> str | None:
    """Say why a task cannot be kept, or return None if it can."""
    variables = {key: str(value.raw) for key, value in task["env"].table().items()}
    text = " ".join([_command(task), *variables.values()])
    if not re.fullmatch(ENVIRONMENT_NAME, name):
        return "its name has other characters than letters, digits, '.', '_', '+' and '-'"
    for key in task.raw if isinstance(task.raw, dict) else ():
        if key not in (*_KEPT_KEYS, *_HARMLESS_KEYS):
            return f"a task here has no {key}"
    if any(isinstance(item.raw, dict) and item.raw.keys() != {"task"} for item in _dependencies(task)):
        return "it gives arguments or an environment to a task that it depends on"
    if re.search(r"\{\{|\{%", text):
        return "it is a template"
    if found := re.search(r"\$\{?(PIXI_\w+|INIT_CWD)|\b(pixi) \w", text):
        return f"it uses {found[1] or found[2]}"
    if secrets.without_credentials(text) != text or any(map(secrets.is_secret_variable, variables, variables.values())):
        return "it seems to hold a credential"
    if not all(Expanded(value).is_valid for value in variables.values()):
        return "one of its variables runs a command"
    return None if _command(task).strip() or _dependencies(task) else "it does nothing"


def _converted(task: Value, spec_folder: Path) -> object:
    variables = {key: str(value.raw) for key, value in task["env"].table().items()}
    cwd = os.path.relpath(task.document.path.parent / (task["cwd"].text(free=True) or "."), spec_folder)
    keys = {
        "command": _command(task),
        "depends-on": _depends_on(task),
        "cwd": cwd != "." and cwd,
        "env": {key: {"expand": value} if "$" in value else value for key, value in variables.items()},
    }
    given = {key: value for key, value in keys.items() if value}
    return given["command"] if given.keys() == {"command"} else given
