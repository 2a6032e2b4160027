"""Rows and their kept results as Markdown."""

import re
import sys
from math import inf
from pathlib import Path

from benchmarks.figures import median_of, meets, ratio_of, spans_of
from benchmarks.runner import results_of, write_atomically
from benchmarks.spec import Figure, Ratio, Row, Span, Summary

ABSENT = "not measured"
PYTHON = "Python {}.{}.".format(*sys.version_info)
GENERATED = re.compile(r"(<!-- tables: begin -->\n).*(<!-- tables: end -->)", re.DOTALL)


def number(value: float) -> str:
    if abs(value) >= 1e6:
        return f"{value / 1e6:.2f}M"
    if abs(value) >= 1e4:
        return f"{value / 1e3:.1f}k"
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def shown(span: Span | None) -> str:
    if span is None:
        return "not run"
    low, high = span
    if low == high:
        return number(low)
    if high == inf:
        return f"over {number(low)}" if low else "unknown"
    return f"{number(low)} to {number(high)}" if low else f"under {number(high)}"


def verdict(met: bool, complete: bool) -> str:
    if not complete:
        return "incomplete"
    return "met" if met else "**missed**"


def figure_cells(row: Row, figure: Figure, results: dict[str, list]) -> list[str]:
    spans = spans_of(figure, results[figure.side])
    middle, target, outcome = median_of(spans), figure.target, ""
    if target and figure.on_seeds:
        passed = sum(meets(span, target) for span in spans if span)
        target += f" on {figure.on_seeds} of {len(spans)} seeds"
        decided = passed >= figure.on_seeds or passed + spans.count(None) < figure.on_seeds
        outcome = verdict(passed >= figure.on_seeds, decided)
    elif target and middle:
        outcome = verdict(meets(middle, target), None not in spans)
    dated = not row.gpu and any(PYTHON not in result["machine"] for result in results[figure.side] if result)
    cells = [figure.label, row.sides[figure.side].label + " †" * dated]
    if middle is None:
        return [*cells, "", ABSENT, target, ""]
    return [*cells, ", ".join(map(shown, spans)), shown(middle), target, outcome]


def ratio_cells(ratio: Ratio, results: dict[str, list]) -> list[str]:
    spans = [spans_of(figure, results[figure.side]) for figure in (ratio.over, *ratio.under)]
    over, *under = medians = [median_of(each) for each in spans]
    if None in medians:
        return [ratio.label, "", "", ABSENT, ratio.target, ""]
    value, complete = ratio_of(over, under), all(None not in each for each in spans)
    outcome = verdict(meets(value, ratio.target), complete) if ratio.target else ""
    return [ratio.label, "", "", f"**{shown(value)}**", ratio.target, outcome]


def summary_cells(summary: Summary, results: dict[str, list]) -> list[str]:
    by_seed = list(zip(*(spans_of(figure, results[figure.side]) for figure in summary.figures), strict=True))
    whole = [[low for low, _ in spans] for spans in by_seed if None not in spans]
    if not whole:
        return [summary.label, "", "", ABSENT, summary.target, ""]
    value, complete = summary.combine([*map(list, zip(*whole, strict=True))]), len(whole) == len(by_seed)
    outcome = verdict(meets((value, value), summary.target), complete) if summary.target else ""
    return [summary.label, "", f"over {len(whole)} of the seeds", f"**{number(value)}**", summary.target, outcome]


def table(row: Row, store: Path, quick: bool = False) -> str:
    results = {side: results_of(row, side, store, quick) for side in row.sides}
    parts = [f"### {row.title} (`{row.name}`)", row.note]
    if not any(any(each) for each in results.values()):
        parts.append(f"{ABSENT.capitalize()}.")
    else:
        lines = [["Figure", "Side", f"Seeds {', '.join(map(str, row.seeds))}", "Median", "Target", "Verdict"]]
        lines.append(["---"] * 6)
        for line in row.lines:
            if isinstance(line, Figure):
                lines.append(figure_cells(row, line, results))
            else:
                lines.append(ratio_cells(line, results) if isinstance(line, Ratio) else summary_cells(line, results))
        if len(row.seeds) == 1:
            lines[0][3] = "Value"
            lines = [cells[:2] + cells[3:] for cells in lines]
        if quick:
            # The targets are set for the full work, so they say nothing of a shortened run.
            lines = [cells[:-2] for cells in lines]
        parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    return "\n\n".join(filter(None, parts))


def write_page(page: Path, sections: dict[str, list[Row]], store: Path) -> None:
    """Replace what stands between the page's markers."""
    rows = [row for section in sections.values() for row in section]
    results = [result for row in rows for side in row.sides for result in results_of(row, side, store)]
    machines = sorted({result["machine"] for result in results if result})
    parts = [f"Measured on: {'; '.join(machines)}."] if machines else []
    for heading, section in sections.items():
        parts += [f"## {heading}", *(table(row, store) for row in section)]
    body = "\n\n".join(parts)
    text, found = GENERATED.subn(lambda match: f"{match[1]}\n{body}\n\n{match[2]}", page.read_text())
    if not found:
        raise ValueError(f"{page} has lost the markers between which the tables go")
    write_atomically(page, text)
