"""`zoo compare`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import zoo_core as zoo
from zoo_core.cli.shared import Device, Json, Settings, print_json, print_table
from zoo_core.messages import ZooError, say
from zoo_core.models.changes import parse_settings, parse_value


def _values(variation: str) -> tuple[str, list[Any]]:
    key, equals, text = variation.partition("=")
    if not equals:
        raise ZooError(f"--vary takes KEY=A,B, as in --vary loss.box=ciou,siou, not {variation!r}.")
    return key.strip(), [parse_value(value) for value in re.split(r",(?![^\[]*\])", text)]


def compare(
    models: Annotated[list[str], typer.Argument(metavar="MODEL... | FILE", help="Models, or a comparison file.")],
    out: Annotated[Path, Option(help="A new folder, or that of a stopped comparison.")],
    data: Annotated[Path | None, Option(help="Labelled data; it replaces a file's own.")] = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B", help="Try each value. Repeat it for a grid.")] = None,
    seeds: Annotated[int | None, Option(help="Runs of each row; 3 unless given.")] = None,
    epochs: Annotated[int | None, Option(help="Of each run; by default, those of the first model.")] = None,
    minutes: Annotated[float | None, Option(help="Give each run the same time, not the same steps.")] = None,
    metric: Annotated[str | None, Option(help="By default the task's main one.")] = None,
    conditions: Annotated[bool, Option("--conditions", help="Also score under the hard conditions.")] = False,
    jobs: Annotated[int, Option(help="Runs that train at once.")] = 1,
    as_json: Json = False,
    settings: Settings = None,
    device: Device = "auto",
) -> None:
    comparison = zoo.compare(
        models,
        data,
        out=out,
        vary=dict(map(_values, vary or [])),
        changes=parse_settings(settings or []),
        seeds=seeds,
        epochs=epochs,
        minutes=minutes,
        metric=metric,
        conditions=conditions,
        jobs=jobs,
        device=device,
    )
    if as_json:
        print_json(comparison.to_dict())
    for table in [] if as_json else comparison.tables():
        print_table(table)
        print()
    say(f"The table and the plot are in {out}")
