"""This module reads `[tasks]`, and makes a shell script of a task."""

from __future__ import annotations

import graphlib
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from lockgen.base.toml import Value, read_variables
from lockgen.base.variables import in_activation_order, render_value
from lockgen.base.wording import suggestion
from lockgen.spec.model import Task
from lockgen.spec.schema import ENVIRONMENT_NAME, TASK_KEYS


def read_tasks(table: Value) -> dict[str, Task]:
    """Return the tasks by name. A task replaces a base's task of the same name whole."""
    values = {name: merged.layers[-1] for name, merged in table.table().items()}
    tasks = {name: _read_task(name, value, values) for name, value in values.items()}
    try:
        graphlib.TopologicalSorter({name: task.depends_on for name, task in tasks.items()}).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        values[circle[0]]["depends-on"].report(
            f"these tasks go in a circle: {' -> '.join(circle)}", "take one link out"
        )
    return tasks


def _read_task(name: str, value: Value, others: Mapping[str, Value]) -> Task:
    if not re.fullmatch(ENVIRONMENT_NAME, name):
        value.report("a task's name may hold only letters, digits, '.', '_', '+' and '-'")
    is_table = isinstance(value.raw, dict)
    if is_table:
        value.allow_only(TASK_KEYS, {"cmd": 'did you mean "command"?'})
    command = ((value["command"] if is_table else value).text(free=True) or "").strip()
    depends_on = []
    for item in value["depends-on"].one_or_more():
        if (other := item.text()) in others:
            depends_on.append(str(other))
        elif other is not None:
            item.report(f'there is no task "{other}"', suggestion(other, others))
    cwd = value["cwd"].text(free=True) or "."
    if "\0" in command + cwd:
        value.report("a task cannot hold a NUL character")
    elif not (command or value["depends-on"].raw) and isinstance(value.raw, dict | str):
        value.report("this task does nothing", "give it a command, or depends-on")
    folder = os.path.relpath(value.document.path.parent / cwd, value.document.top.path.parent)
    return Task(command, folder, tuple(depends_on), read_variables(value["env"]))


def script_of(name: str, task: Task, folder: Path) -> str:
    """Return the code with which /bin/sh starts a task of the spec in `folder`, or "" if it has no command."""
    if not task.command:
        return ""
    steps = [f"cd {shlex.quote(str((folder / task.cwd).absolute()))}"]
    for variable in in_activation_order(task.env):
        value = render_value(task.env[variable], shlex.quote, '"${{{}}}"'.format)
        steps.append(f"export {variable}={value}")
    # The arguments are named only if there are some, since no word may follow a `done` or a `fi`.
    line = shlex.quote(task.command) + """${1+' "$@"'}"""
    return " && ".join([*steps, f'exec /bin/sh -c {line} {shlex.quote(name)} "$@"'])
