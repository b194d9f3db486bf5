"""Writes a report: one page that needs no other file, its JSON, and the scores by class as CSV."""

import base64
import io
import json
from dataclasses import asdict
from pathlib import Path

from jinja2 import Environment, PackageLoader
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from zoo_core.engine.report.review import Review
from zoo_core.engine.spreadsheet import to_csv
from zoo_core.models.checkpoint import new_folder, write_files
from zoo_core.tasks.base import Scores
from zoo_core.tasks.reporting import Curves, Table

_COLOURS = [to_hex(colormaps["tab20"](index)) for start in (0, 1) for index in range(start, 20, 2)]


def _plot(curves: Curves) -> bytes:
    """The legend is on the page, where names are plain text in any script."""
    figure = Figure((4.8, 4.2), layout="constrained")
    axes = figure.subplots()
    for points, colour in zip(curves.lines.values(), _COLOURS, strict=False):
        axes.plot(*zip(*points, strict=True), color=colour, linewidth=1.6)
    axes.set(xlabel=curves.x, ylabel=curves.y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    axes.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()


def _number(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else "–" if value is None else str(value)


def _by_class(scores: Scores, unit: str) -> Table:
    columns = scores.per_class
    rows = [[name, *(column.get(name) for column in columns.values())] for name in next(iter(columns.values()), {})]
    return Table(f"Scores by {unit}", "", [unit, *columns], rows)


def _by_condition(scores: Scores) -> Table:
    names = list(next(iter(scores.conditions.values()), {}))
    rows = [
        [condition, *map(row.get, names)] for condition, row in ({"clear": scores.metrics} | scores.conditions).items()
    ]
    return Table(
        "Hard conditions", "The same pictures after seeded changes.", ["condition", *names], rows * bool(names)
    )


def write_report(folder: Path, about: dict[str, object], scores: Scores, review: Review) -> None:
    by_class = _by_class(scores, review.model.task.scored_by)
    tables = [table for table in (by_class, _by_condition(scores)) if table.rows]
    sections = [{"kind": type(s).__name__.lower(), **asdict(s)} for s in (*tables, *review.sections)]
    worst = [{"picture": case.name, "caption": case.caption} for case in review.worst]
    templates = Environment(
        loader=PackageLoader("zoo_core", "assets"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"number": _number, "base64": lambda content: base64.b64encode(content).decode()}
    page = templates.get_template("report.html").render(
        about=about,
        metrics=scores.metrics,
        tables=tables,
        sections=review.sections,
        worst=review.worst,
        plot=_plot,
        colours=_COLOURS,
    )
    files = {
        "index.html": page.encode(errors="replace"),
        "report.json": json.dumps(about | scores.to_dict() | {"sections": sections, "worst": worst}).encode(),
        "classes.csv": to_csv([by_class.columns, *by_class.rows]),
    }
    with new_folder(folder) as partial:
        write_files(partial, files)
