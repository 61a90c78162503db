"""The JSON file of figures: a list of machines, each with its figures by case and contender."""

from __future__ import annotations

import fcntl
import json
import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

Figures: TypeAlias = dict[str, Any]

CURRENT = Path(__file__).with_name("results.json")


@dataclass
class Results:
    """What was measured on one machine."""

    machine: dict[str, Any]
    cases: dict[str, dict[str, Figures]] = field(default_factory=dict)

    @property
    def device(self) -> str:
        return str(self.machine["device"])

    @property
    def threads(self) -> int:
        return int(self.machine.get("threads", 0))

    @property
    def title(self) -> str:
        if self.device == "cuda":
            return str(self.machine["gpu"])
        return f"{self.machine['cpu']}, {self.threads} thread{'s' * (self.threads > 1)}"

    @property
    def release(self) -> str:
        """Of weft, as its figures name it."""
        return max((str(each.get("weft", {}).get("version", "")) for each in self.cases.values()), default="")

    def get(self, name: str, contender: str) -> Figures:
        return self.cases.get(name, {}).get(contender, {})

    def put(self, name: str, contender: str, figures: Figures) -> None:
        """A peer that timed out or failed keeps its last figures, so that it still competes."""
        old = self.get(name, contender)
        if "error" in figures and old and "error" not in old and not contender.startswith("weft"):
            return
        self.cases.setdefault(name, {})[contender] = figures

    def put_if_faster(self, name: str, contender: str, figures: Figures) -> None:
        """For a later round of one run. A failure of weft's stays, whatever the other rounds gave."""
        old = self.get(name, contender)
        if contender.startswith("weft") and "error" in old | figures:
            self.put(name, contender, old if "error" in old else figures)
        elif _time(figures) <= _time(old):
            self.put(name, contender, figures)


def _time(figures: Figures) -> float:
    keys = ("median_us", "empty_cache_s", "import_ms")
    return next((figures[key] for key in keys if key in figures), math.inf)


def load(path: Path) -> list[Results]:
    return [Results(**entry) for entry in json.loads(path.read_text())]


def update(path: Path, new: Results) -> list[Results]:
    """Replaces those figures in the file that `new` has. Several runs may do so at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        machines = load(path) if path.exists() else []
        if all(results.machine != new.machine for results in machines):
            machines.append(Results(new.machine))
        machines.sort(key=lambda results: (results.threads, results.title))
        same = next(results for results in machines if results.machine == new.machine)
        for name, contenders in new.cases.items():
            for contender, figures in contenders.items():
                same.put(name, contender, figures)
        draft = path.with_name(path.name + ".new")
        text = json.dumps([asdict(results) for results in machines], indent=1, sort_keys=True)
        draft.write_text(text + "\n")
        draft.replace(path)
        return machines
    finally:
        os.close(folder)
