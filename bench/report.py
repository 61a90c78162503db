"""The figures as Markdown, for the terminal, the performance page and the full tables."""

from __future__ import annotations

import statistics
from collections.abc import Iterable
from pathlib import Path
from string import Template

from bench import verdicts
from bench.cases import CASES, CLASSIC, NETWORKS, SWEEP, SWEPT_LENGTHS, applies
from bench.results import Results
from bench.verdicts import Race
from bench.workloads import CONTENDERS

TIMES = "\N{MULTIPLICATION SIGN}"
HEADLINE = (*CLASSIC, "burgers", "lstm", *NETWORKS, "matmul1000", "mixture-f32", "l1-grad")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _amount(value: float, unit: str) -> str:
    text = f"{value:g}" if isinstance(value, int) else number(value)
    return text + TIMES if unit == "x" else f"{text} {unit}".strip()


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Padded, so that it also reads well as plain text. Without rows, it is empty."""
    lines = [header, *rows]
    if len(lines) == 1:
        return ""
    first, *others = (max(4, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    padded = ([line[0].ljust(first), *map(str.rjust, line[1:], others)] for line in lines)
    return "\n".join("| " + " | ".join(line) + " |" for line in padded)


def join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _label(race: Race) -> str:
    return f"`{race.case}`" + (f", {race.detail}" if race.detail else "")


def _goal(goal: str, met: bool) -> str:
    return goal if met else f"{goal}, missed"


def _aside(target: float, met: bool, shown: bool) -> str:
    return f" (target: {_goal(f'{target}{TIMES}', met)})." if shown else "."


def ratio_text(race: Race) -> str:
    return number(race.ratio) + TIMES + "†" * (not race.side_by_side)


def _footnote(races: Iterable[Race]) -> str:
    return (
        "" if all(race.side_by_side for race in races) else "† From a quick run, or from two separate runs."
    )


def _races(results: Results, targets: bool) -> str:
    races = verdicts.races(results)
    rows = (
        [
            _label(race),
            _amount(race.weft, race.unit),
            f"{race.peer} {_amount(race.peer_time, race.unit)}",
            ratio_text(race),
            *[_goal(f"{race.target:g}{TIMES}", race.met) if race.target else ""] * targets,
        ]
        for race in races
    )
    parts = [table(["Case", "weft", "Fastest peer", "Ratio", *["Target"] * targets], rows), _footnote(races)]
    if mean := verdicts.varied_mean(results):
        shown = targets and results.device == "cuda"
        parts.append(
            f"From `odd` to `burgers`, the geometric mean over jax-scan is {number(mean)}{TIMES}"
            + _aside(verdicts.VARIED_TARGET, mean >= verdicts.VARIED_TARGET, shown)
        )
    if mean := verdicts.softmax_mean(results):
        least = verdicts.SOFTMAX_TARGETS[results.device]
        parts.append(
            f"The softmax cases' geometric mean is {number(mean)}{TIMES}"
            + _aside(least, mean >= least, targets)
        )
    if lost := [f"- {_label(race)}: {race.peer}" for race in races if race.ratio < 1]:
        parts += ["A peer wins these:", "\n".join(lost)]
    return join(*parts)


def _sweep(results: Results, targets: bool) -> str:
    if not (races := verdicts.sweep(results)):
        return ""
    worst = min(races.values(), key=lambda race: race.ratio)
    mean = statistics.geometric_mean(race.ratio for race in races.values())
    columns = [f"{side}-{way}" for side in ("last", "first") for way in ("fwd", "bwd")]

    def cell(race: Race | None) -> str:
        return f"{number(race.weft)} µs, {ratio_text(race)}" if race else ""

    rows = ([f"{n:,}", *(cell(races.get(f"sweep-{n}-{c}")) for c in columns)] for n in SWEPT_LENGTHS)
    return join(
        f"Over {len(races)} of the softmax sweep's {len(SWEEP)} cases,"
        f" the geometric mean is {number(mean)}{TIMES}. The worst is `{worst.case}`,"
        f" at {number(worst.ratio)}{TIMES}" + _aside(verdicts.SWEEP_TARGET, worst.met, targets),
        table(["Length", *columns], (row for row in rows if any(row[1:]))),
        _footnote(races.values()),
    )


def _limits(results: Results, machines: list[Results], targets: bool) -> str:
    def row(limit: verdicts.Limit) -> list[str]:
        most = _goal(_amount(limit.limit, limit.unit), limit.met)
        return [limit.what, _amount(limit.value, limit.unit), *[most] * targets]

    return table(["Cost", "weft", *["At most"] * targets], map(row, verdicts.limits(results, machines)))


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
    return table([title, *columns], rows)


def _set_up(results: Results) -> str:
    figures = [f for contenders in results.cases.values() for f in contenders.values()]
    parts = sorted({f["version"] for f in figures if "version" in f})
    if results.device == "cuda":
        parts.append(f"driver {results.machine['driver']} and {results.machine['cpu']}")
    return f"With {', '.join(parts)}." if parts else ""


def section(results: Results, machines: list[Results], targets: bool = True) -> str:
    """The verdicts on one machine, then every figure."""
    problems = "\n".join(f"- {problem}" for problem in verdicts.problems(results))
    return join(
        f"## {results.title}",
        _set_up(results),
        _races(results, targets),
        _sweep(results, targets),
        _limits(results, machines, targets),
        _times(results, "µs a step", "median_us"),
        *(_times(results, f"s, {detail}", key) for key, detail in verdicts.CACHES.items()),
        problems and f"These runs failed or disagree:\n\n{problems}",
    )


def tables(machines: list[Results]) -> str:
    """Every figure, and what each case is."""
    cases = (f"| `{name}` | {case.about} |" for name, case in CASES.items() if name not in SWEEP)
    return join(
        "# Every figure",
        "<!-- Made by `python -m bench record` from bench/results.json. -->",
        "A ratio is the fastest peer's time divided by weft's. [The benchmark](README.md) has the method.",
        *(section(results, machines, targets=False) for results in machines),
        "## The cases",
        "\n".join(["| Case | Workload |", "|---|---|", *cases, ""]),
    )


def _headline(machines: list[Results]) -> str:
    races = [{race.case: race for race in verdicts.races(each) if not race.detail} for each in machines]

    def cell(race: Race | None) -> str:
        return f"{_amount(race.weft, race.unit)}, {ratio_text(race)}" if race else ""

    rows = ([f"`{name}`", *(cell(found.get(name)) for found in races)] for name in HEADLINE)
    return join(
        "weft's time for a training step or an operation, and the ratio:",
        table(
            ["Case", *(f"{each.title}, {each.release}" for each in machines)],
            (row for row in rows if any(row[1:])),
        ),
        _footnote(found[name] for found in races for name in HEADLINE if name in found),
    )


def _losses(results: Results) -> str:
    races = [*verdicts.races(results), *verdicts.sweep(results).values()]
    lost = [f"{_label(race)} ({race.peer}, {ratio_text(race)})" for race in races if round(race.ratio, 2) < 1]
    return f"- **{results.title}, {results.release}:** {'; '.join(lost) or 'none of the cases that ran'}."


def page(machines: list[Results], chart: str, zoo: str = "") -> str:
    """The performance page. `chart` is the name of the picture beside it, and `zoo` a section."""
    figures = join(
        f"![The ratios of the training cases]({chart})",
        _headline(machines),
        "## Where peers win",
        "\n".join(map(_losses, machines)),
        zoo,
    )
    template = Template(Path(__file__).with_name("page.md").read_text())
    return template.substitute(figures=figures if machines else "No figures are recorded.")
