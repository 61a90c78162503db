"""The figures as Markdown, for the terminal and for the performance page."""

from __future__ import annotations

import statistics
from collections.abc import Iterable
from pathlib import Path
from string import Template

from bench import verdicts
from bench.cases import CASES, SWEEP, SWEPT_LENGTHS, applies
from bench.results import Results
from bench.verdicts import Race
from bench.workloads import CONTENDERS

TIMES = "\N{MULTIPLICATION SIGN}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _amount(value: float, unit: str) -> str:
    text = f"{value:g}" if isinstance(value, int) else number(value)
    return text + TIMES if unit == "x" else f"{text} {unit}".strip()


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Padded, so that it also reads well as plain text. Without rows, it is empty."""
    lines = [header, *rows]
    if len(lines) == 1:
        return ""
    first, *others = (max(4, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    padded = ([line[0].ljust(first), *map(str.rjust, line[1:], others)] for line in lines)
    return "\n".join("| " + " | ".join(line) + " |" for line in padded)


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _label(race: Race) -> str:
    return f"`{race.case}`" + (f", {race.detail}" if race.detail else "")


def _goal(goal: str, met: bool) -> str:
    return goal if met else f"{goal}, missed"


def ratio_text(race: Race) -> str:
    return number(race.ratio) + TIMES + "†" * (not race.side_by_side)


def _footnote(races: Iterable[Race]) -> str:
    return (
        "" if all(race.side_by_side for race in races) else "† From a quick run, or from two separate runs."
    )


def _races(results: Results) -> str:
    races = verdicts.races(results)
    rows = (
        [
            _label(race),
            _amount(race.weft, race.unit),
            f"{race.peer} {_amount(race.peer_time, race.unit)}",
            ratio_text(race),
            _goal(f"{race.target:g}{TIMES}", race.met) if race.target else "",
        ]
        for race in races
    )
    parts = [_table(["Case", "weft", "Fastest peer", "Ratio", "Target"], rows), _footnote(races)]
    if mean := verdicts.varied_mean(results):
        target = _goal(f"{verdicts.VARIED_TARGET}{TIMES}", mean >= verdicts.VARIED_TARGET)
        parts.append(
            f"From `odd` to `burgers`, the geometric mean over jax-scan is {number(mean)}{TIMES}"
            + (f" (target: {target})." if results.device == "cuda" else ".")
        )
    if mean := verdicts.softmax_mean(results):
        least = verdicts.SOFTMAX_TARGETS[results.device]
        target = _goal(f"{least}{TIMES}", mean >= least)
        parts.append(f"The softmax cases' geometric mean is {number(mean)}{TIMES} (target: {target}).")
    if lost := [f"- {_label(race)}: {race.peer}" for race in races if race.ratio < 1]:
        parts += ["A peer wins these:", "\n".join(lost)]
    return _join(*parts)


def _sweep(results: Results) -> str:
    if not (races := verdicts.sweep(results)):
        return ""
    worst = min(races.values(), key=lambda race: race.ratio)
    mean = statistics.geometric_mean(race.ratio for race in races.values())
    columns = [f"{side}-{way}" for side in ("last", "first") for way in ("fwd", "bwd")]

    def cell(race: Race | None) -> str:
        return f"{number(race.weft)} µs, {ratio_text(race)}" if race else ""

    rows = ([f"{n:,}", *(cell(races.get(f"sweep-{n}-{c}")) for c in columns)] for n in SWEPT_LENGTHS)
    return _join(
        f"Over {len(races)} of the softmax sweep's {len(SWEEP)} cases,"
        f" the geometric mean is {number(mean)}{TIMES}. The worst is `{worst.case}`,"
        f" at {number(worst.ratio)}{TIMES} (target: {_goal(f'{worst.target}{TIMES}', worst.met)}).",
        _table(["Length", *columns], (row for row in rows if any(row[1:]))),
        _footnote(races.values()),
    )


def _limits(results: Results, machines: list[Results]) -> str:
    def row(limit: verdicts.Limit) -> list[str]:
        most = _goal(_amount(limit.limit, limit.unit), limit.met)
        return [limit.what, _amount(limit.value, limit.unit), most]

    return _table(["Cost", "weft", "At most"], map(row, verdicts.limits(results, machines)))


def _times(results: Results, title: str, key: str) -> str:
    names = [n for n in CASES if n not in SWEEP and any(key in results.get(n, c) for c in CONTENDERS)]
    columns = [c for c in CONTENDERS if any(applies(n, c, results.device) for n in names)]

    def cell(name: str, contender: str) -> str:
        figures = results.get(name, contender)
        if key in figures:
            return number(figures[key])
        if not applies(name, contender, results.device):
            return ""
        return "failed" if figures else "not run"

    rows = ([f"`{name}`", *(cell(name, contender) for contender in columns)] for name in names)
    return _table([title, *columns], rows)


def _set_up(results: Results) -> str:
    figures = [f for contenders in results.cases.values() for f in contenders.values()]
    parts = sorted({f["version"] for f in figures if "version" in f})
    if results.device == "cuda":
        parts.append(f"driver {results.machine['driver']} and {results.machine['cpu']}")
    return f"With {', '.join(parts)}." if parts else ""


def section(results: Results, machines: list[Results]) -> str:
    """The verdicts on one machine, then every figure."""
    problems = "\n".join(f"- {problem}" for problem in verdicts.problems(results))
    return _join(
        f"## {results.title}",
        _set_up(results),
        _races(results),
        _sweep(results),
        _limits(results, machines),
        _times(results, "µs a step", "median_us"),
        *(_times(results, f"s, {detail}", key) for key, detail in verdicts.CACHES.items()),
        problems and f"These runs failed or disagree:\n\n{problems}",
    )


def page(machines: list[Results], chart: str) -> str:
    """The performance page. `chart` is the name of the picture beside it."""
    sections = (section(results, machines) for results in machines)
    figures = _join(f"![The ratios of the training cases]({chart})", *sections)
    return Template(Path(__file__).with_name("page.md").read_text()).substitute(
        figures=figures if machines else "No figures are recorded.",
        cases="\n".join(f"| `{name}` | {case.about} |" for name, case in CASES.items() if name not in SWEEP),
    )
