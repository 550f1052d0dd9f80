"""One thing that doctor has to say."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# An error stops the environment from installing or running, a warning may, and a note is good to know.
Level = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    id: str
    level: Level
    text: str
    fix: str
