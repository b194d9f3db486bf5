"""`zoo train`, `zoo eval` and `zoo data`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import zoo_core as zoo
from zoo_core.cli.shared import (
    Device,
    Json,
    ModelName,
    Projection,
    RuntimeName,
    Settings,
    Tile,
    open_model,
    print_json,
    print_table,
)
from zoo_core.engine.processes import launched_team
from zoo_core.messages import printable, say


def train(
    model: ModelName,
    data: Annotated[list[Path], Option(help="Labelled data. Repeat it to add the training pictures of other sets.")],
    out: Annotated[Path, Option(help="A new folder, which is then a MODEL.")],
    minutes: Annotated[float | None, Option(help="Fit the whole run into this time.")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the data.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    seed: Annotated[int | None, Option(help="0 unless given.")] = None,
    fraction: Annotated[float, Option(help="Train on this share of the pictures.")] = 1.0,
    teacher: Annotated[str | None, Option(help="A pretrained backbone whose features are distilled.")] = None,
    backbone_from: Annotated[str | None, Option(help="A MODEL whose backbone's weights are the start.")] = None,
    credit: Annotated[list[str] | None, Option(help="For the card: who made each --data.")] = None,
    terms: Annotated[list[str] | None, Option(help="For the card: the terms of each --data.")] = None,
    licence: Annotated[str | None, Option(help="For the card: the licence of the weights.")] = None,
    projection: Projection = None,
    tile: Tile = None,
    settings: Settings = None,
    device: Device = "auto",
) -> None:
    trained = zoo.train(
        open_model(model, settings, device, with_weights=False, projection=projection, tile=tile),
        data,
        out,
        minutes=minutes,
        epochs=epochs,
        resume=resume,
        seed=seed,
        fraction=fraction,
        teacher=teacher,
        backbone_from=backbone_from,
        credit=credit,
        terms=terms,
        licence=licence,
    )
    scores = "  ".join(f"{name} {value:.3f}" for name, value in trained.config.provenance.scores.items())
    if launched_team(device).is_first:
        print(f"{out} holds the best checkpoint: {scores}")


def evaluate(
    model: ModelName,
    data: Annotated[Path, Option(help="Labelled data.")],
    split: Annotated[str | None, Option(help="By default val, or the only one.")] = None,
    conditions: Annotated[bool, Option("--conditions", help="Also under glare, blur, noise, haze and more.")] = False,
    report: Annotated[Path | None, Option(help="A new folder for a page of curves and the worst pictures.")] = None,
    as_json: Json = False,
    projection: Projection = None,
    tile: Tile = None,
    settings: Settings = None,
    device: Device = "auto",
    runtime: RuntimeName = "auto",
) -> None:
    team = launched_team(device)
    opened = open_model(model, settings, device, runtime, projection=projection, tile=tile)
    scores = zoo.evaluate(opened, data, split, conditions, report, team)
    if not team.is_first:
        return
    if as_json:
        print_json(scores.to_dict())
        return
    print_table((name, f"{value:.4f}") for name, value in scores.metrics.items())
    if scores.conditions:
        header = ("condition", *next(iter(scores.conditions.values())))
        print()
        print_table([header, *([name, *(f"{v:.4f}" for v in row.values())] for name, row in scores.conditions.items())])
    columns = scores.per_class
    if names := list(next(iter(columns.values()), {})):
        print()
        print_table(
            [(opened.task.scored_by, *columns), *([n, *(f"{c[n]:.4f}" for c in columns.values())] for n in names)]
        )
    mistakes = [(n, true, said) for true, row in scores.confusion.items() for said, n in row.items() if said != true]
    if mistakes:
        print("\nMost confused (--json has the whole matrix):")
        print_table((true, "as", said, count) for count, true, said in sorted(mistakes, reverse=True)[:5])


def data(
    path: Annotated[Path, typer.Argument(help="Labelled data.")],
    task: Annotated[str | None, Option(help="Read it as this task's, if it could be several.")] = None,
    out: Annotated[Path, Option(help="The folder for the sheet of samples.")] = Path("predictions"),
    as_json: Json = False,
) -> None:
    survey = zoo.survey(path, task)
    sheet = survey.save_sheet(out)
    if as_json:
        print_json(survey.to_dict() | {"sheet": str(sheet)})
        return
    print(f"{survey.task}, {survey.layout}, {len(survey.classes)} classes\n")
    names = dict.fromkeys(name for counts in survey.counts.values() for name in counts)
    rows = [[name, *(counts.get(name, 0) for counts in survey.counts.values())] for name in names]
    print_table([["", *survey.counts], ["(pictures)", *survey.pictures.values()], *rows])
    print(printable("\n".join(["", *survey.remarks, *([f"Fault: {f}" for f in survey.faults] or ["No faults."])])))
    say(f"Samples are drawn in {sheet}")
