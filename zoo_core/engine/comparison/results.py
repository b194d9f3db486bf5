"""A comparison's results, as tables and a plot."""

import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from zoo_core.engine.comparison.statistics import Spread
from zoo_core.engine.spreadsheet import to_csv
from zoo_core.media.drawing import FONT
from zoo_core.models.card import table
from zoo_core.models.checkpoint import write_files


@dataclass
class RowResult:
    name: str
    score: Spread
    conditions: dict[str, Spread]
    steps: int
    seconds: float  # of training, as a mean over the seeds
    parameters: int
    flops: int
    latency_ms: float
    runtime: str

    def under(self, condition: str | None) -> Spread | None:
        return self.conditions.get(condition) if condition else self.score


@dataclass
class GainResult:
    name: str
    claim: str
    score: float
    against: float
    gain: Spread
    margin: float | None  # what the gain must exceed to stand out

    @property
    def stands_out(self) -> bool | None:
        return None if self.margin is None else abs(self.gain.mean) > self.margin

    @property
    def verdict(self) -> str:
        if self.margin is None:
            return "needs two seeds"
        return f"{'yes, beyond' if self.stands_out else 'no, within'} {self.margin:.3f}"


@dataclass
class Comparison:
    data: str
    metric: str
    rows: list[RowResult]
    gains: list[GainResult]

    def to_dict(self) -> dict[str, Any]:
        document = asdict(self)
        for gain, result in zip(document["gains"], self.gains, strict=True):
            gain["stands_out"] = result.stands_out
        return document

    @property
    def conditions(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.conditions))

    def tables(self) -> list[list[list[str]]]:
        """Scores and then gains, each with its header. After ± stands the standard deviation over the seeds."""
        scores = [["", self.metric, *self.conditions, "Parameters", "GFLOPs", "Latency", "Steps", "Training"]]
        for row in self.rows:
            cost = f"{row.parameters / 1e6:.2f} M", f"{row.flops / 1e9:.2f}", f"{row.latency_ms:.1f} ms, {row.runtime}"
            spreads = (s.text() if s else "" for s in (row.score, *map(row.conditions.get, self.conditions)))
            scores.append([row.name, *spreads, *cost, str(row.steps), f"{row.seconds:.0f} s"])
        claimed = any(gain.claim for gain in self.gains)
        gains = [["Change", *["Paper's gain"] * claimed, "Without", "With", f"Gain in {self.metric}", "Stands out"]]
        for g in self.gains:
            measured = f"{g.against:.3f}", f"{g.score:.3f}", g.gain.text("+"), g.verdict
            gains.append([g.name, *[g.claim] * claimed, *measured])
        return [rows for rows in (scores, gains) if len(rows) > 1]

    def _csv(self) -> bytes:
        scores = [self.metric, *(f"{self.metric}_{name}" for name in self.conditions)]
        costs = "parameters", "flops", "latency_ms", "runtime", "steps", "seconds"
        lines: list[list[Any]] = [["name", *(name + end for name in scores for end in ("", "_deviation")), *costs]]
        for row in self.rows:
            spreads = (
                v
                for s in (row.score, *map(row.conditions.get, self.conditions))
                for v in (s and s.mean, s and s.deviation)
            )
            lines.append([row.name, *spreads, *(getattr(row, name) for name in costs)])
        return to_csv(lines)

    def _plot(self) -> bytes:
        from matplotlib.figure import Figure

        figure = Figure((12, 1.2 + 0.4 * len(self.rows)), layout="constrained")
        first, *others = figure.subplots(1, 4, sharey=True, width_ratios=(3, 1, 1, 1))
        for y, row in enumerate(self.rows):
            first.plot(row.score.values, [y] * len(row.score.values), ".", color="0.55")
            first.errorbar(row.score.mean, y, xerr=row.score.deviation, fmt="D", color="C0", capsize=4, markersize=5)
        first.set_yticks(range(len(self.rows)), [row.name[:60] for row in self.rows], font=FONT, parse_math=False)
        first.set(
            xlabel=f"{self.metric}: each seed, their mean and standard deviation", ylim=(len(self.rows) - 0.5, -0.5)
        )
        first.grid(axis="x", alpha=0.3)
        costs = ("parameters", 1e6, "million parameters"), ("flops", 1e9, "GFLOPs"), ("latency_ms", 1, "latency in ms")
        for axes, (name, unit, label) in zip(others, costs, strict=True):
            bars = axes.barh(range(len(self.rows)), [getattr(row, name) / unit for row in self.rows], 0.6, color="0.75")
            axes.bar_label(bars, fmt="%.3g", padding=2)
            axes.margins(x=0.45)
            axes.set_xlabel(label)
        figure.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()

    def save(self, folder: Path) -> None:
        markdown = "\n\n".join(table(header, rows) for header, *rows in self.tables()) + "\n"
        files = {"results.json": json.dumps(self.to_dict(), indent=1).encode(), "table.md": markdown.encode()}
        write_files(folder, files | {"table.csv": self._csv(), "plot.png": self._plot()})
