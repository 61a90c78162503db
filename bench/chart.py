"""The ratios as bars on a logarithmic axis, in SVG."""

from __future__ import annotations

import math
from dataclasses import replace
from xml.etree import ElementTree

from bench import verdicts
from bench.cases import CASES
from bench.report import number, ratio_text
from bench.results import Results
from bench.workloads import Training

WIDTH, ROW = 860, 20
LEFT, RIGHT = 230, 610  # of the bars
INK, FAINT, WIN, LOSS = "#1f2328", "#d1d9e0", "#2a78c2", "#d9730d"

Group = tuple[str, list[verdicts.Race]]  # with its title


def _is_fit(race: verdicts.Race) -> bool:
    return isinstance(CASES[race.case], Training) and not race.detail


def training_groups(machines: list[Results]) -> list[Group]:
    return [
        (results.title, [replace(race, target=None) for race in verdicts.races(results) if _is_fit(race)])
        for results in machines
    ]


def chart(groups: list[Group], subject: str = "") -> str:
    groups = [(title, races) for title, races in groups if races]
    values = [v for _, races in groups for race in races for v in (race.ratio, race.target or 1)]
    has_targets = any(race.target for _, races in groups for race in races)
    low = math.floor(math.log2(min([1, *values])))
    high = math.ceil(math.log2(max([2, *values])))
    height = ROW * (4 + sum(len(races) + 2 for _, races in groups))
    svg = ElementTree.Element(
        "svg",
        {"font-family": "sans-serif", "font-size": "12", "fill": INK},
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {WIDTH} {height}",
        width=str(WIDTH),
    )

    def add(tag: str, text: str | None = None, **attributes: float | str) -> None:
        named = {
            key.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
            for key, value in attributes.items()
        }
        ElementTree.SubElement(svg, tag, named).text = text

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    def draw(race: verdicts.Race, y: float) -> None:
        start, stop = sorted((x_of(1), x_of(race.ratio)))
        label = ", ".join(filter(None, (race.case, race.detail)))
        times = f"{number(race.weft)} {race.unit}, {race.peer} {number(race.peer_time)}"
        add("text", label, x=LEFT - 10, y=y, text_anchor="end")
        colour = WIN if race.ratio >= 1 else LOSS
        add("rect", x=start, y=y - 11, width=stop - start, height=14, fill=colour)
        if race.target:
            add("rect", x=x_of(race.target) - 1, y=y - 13, width=2, height=18)
        add("text", ratio_text(race), x=RIGHT + 58, y=y, text_anchor="end", font_weight="bold")
        add("text", times, x=RIGHT + 68, y=y)

    add("rect", width=WIDTH, height=height, fill="white")
    add("text", f"The fastest peer's time over weft's{subject}", x=10, y=ROW + 2, font_size=16)
    add(
        "text",
        "Right of the line, weft is faster." + " A tick marks the target." * has_targets,
        x=10,
        y=2 * ROW,
    )
    y = 2 * ROW
    for title, races in groups:
        y += 2 * ROW
        add("text", title, x=10, y=y - 8, font_weight="bold")
        for power in range(low, high + 1):
            x, colour = x_of(2**power), FAINT if power else INK
            add("line", x1=x, x2=x, y1=y + 4, y2=y + 6 + ROW * len(races), stroke=colour)
        for race in races:
            y += ROW
            draw(race, y)
    for power in range(low, high + 1):
        tick = f"{2**power}" if power >= 0 else f"1/{2**-power}"
        add("text", tick, x=x_of(2**power), y=y + ROW + 2, text_anchor="middle")
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
