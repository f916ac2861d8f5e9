"""The results as Markdown tables, and as JSON."""

import dataclasses
import json
from collections.abc import Mapping, Sequence

from .results import Figure, Metric, Results
from .suite import Heading, Suite
from .targets import verdicts

LINES: dict[Metric, str] = {
    "returned_s": "{title}, s",
    "p95_s": "- p95, s",
    "p99_s": "- p99, s",
    "each_mb": "- MB for each",
    "daemon_mb": "- peak of the daemon, MB",
    "cpu_ms": "- CPU of the daemon, ms",
    "server_mb": "- peak of the server, MB",
    "client_mb": "- peak of the client, MB",
    "saved_s": "- until in the bucket, s",
    "requests": "- requests",
    "bytes_up": "- MB sent",
    "bytes_down": "- MB received",
}


def table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)


def number(figure: Figure, metric: Metric) -> str:
    if metric.startswith("bytes"):
        text = f"{figure.value / 1e6:,.1f}"
    elif metric.endswith(("_s", "each_mb")):
        text = f"{figure.value:.{1 + sum(figure.value < bound for bound in (10, 1, 0.01))}f}"
    else:
        text = f"{figure.value:,.0f}"
    return f"over {text}" if figure.is_lower_bound else text


def cell(results: Results, row: str, system: str, metric: Metric) -> str:
    figure = results.median(row, system, metric)
    problem = results.problem(row, system).partition(":")[0] if metric == "returned_s" else ""
    if figure is None:
        return problem
    return number(figure, metric) + (" *" if problem else "")


def figures(results: Results, rows: Sequence[Heading], systems: Sequence[str]) -> str:
    lines = [["", *systems]]
    for row in rows:
        for metric, label in LINES.items():
            medians = [results.median(row.name, system, metric) for system in systems]
            if metric == "returned_s" or any(m and (m.value or metric == "requests") for m in medians):
                cells = [cell(results, row.name, system, metric) for system in systems]
                lines.append([label.format(title=row.title), *cells])
    peaks = [results.peak_mb(system, [row.name for row in rows]) for system in systems]
    if any(peaks):
        lines.append(["Peak memory, MB", *(f"{peak:,.0f}" if peak else "" for peak in peaks)])
    return table(lines)


def notes(results: Results, rows: Sequence[Heading], systems: Sequence[str]) -> str:
    lines = [
        f"* {system}, {row.title}: {problem}"
        for row in rows
        for system in systems
        if (problem := results.problem(row.name, system)) and not problem.startswith("not run")
    ]
    lines += [
        f"* {row.title}, on the test server with no filesystem: {results.server_s[row.name]:.2f} s"
        for row in rows
        if row.name in results.server_s
    ]
    return "\n".join(lines)


def as_text(results: Results, suites: Sequence[Suite]) -> str:
    judged = [dataclasses.astuple(verdict) for verdict in verdicts(results)]
    parts = [
        *(part(results, suite.rows, suite.systems) for suite in suites for part in (figures, notes)),
        table([("Row", "Target", "Measured", "Outcome"), *judged]) if judged else "",
    ]
    return "\n\n".join(filter(None, parts))


def as_json(results: Results, settings: Mapping[str, object]) -> str:
    """Has every sample, where the tables have medians."""
    document = {
        "settings": settings,
        "samples": results.samples,
        "server_s": results.server_s,
        "targets": verdicts(results),
    }
    return json.dumps(document, indent=2, default=dataclasses.asdict) + "\n"
