"""`zoo compare`: several models or changes, trained alike over several seeds."""

import json
import multiprocessing
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from pathlib import Path
from statistics import mean
from typing import Any

from zoo_core.engine.comparison.plan import Gain, Plan, make_plan, read_comparison, rows_for
from zoo_core.engine.comparison.results import Comparison, GainResult, RowResult
from zoo_core.engine.comparison.runs import Run, Variant, resolve, share_the_machine
from zoo_core.engine.comparison.statistics import Spread, margin
from zoo_core.engine.data import DataPath, data_name, open_data
from zoo_core.media.documents import read_json
from zoo_core.messages import ZooError, say, silence, suggest
from zoo_core.models.checkpoint import refuse_if_used, write_files
from zoo_core.models.loading import open_model

_CONTENTS = "comparison.json"


def _claim_folder(out: Path, variants: Sequence[Variant]) -> None:
    """A folder goes on with its own comparison, to which rows and seeds may be added."""
    rows = [[variant.training, variant.scoring] for variant in variants]
    if not (out / _CONTENTS).is_file() or any(row not in rows for row in read_json(out / _CONTENTS)):
        refuse_if_used(out, ", or repeat the comparison that it holds" * (out / _CONTENTS).is_file())
    out.mkdir(parents=True, exist_ok=True)
    write_files(out, {_CONTENTS: json.dumps(rows).encode()})


def _attempt(run: Run, minutes: float | None, quiet: bool) -> str | None:
    """What went wrong, if anything did: one failed run does not stop the others."""
    title = f"{run.variants[0].row.name}, seed {run.seed}"
    say(f"Run: {title}")
    try:
        with silence(quiet):
            run.finish(minutes)
    except ZooError as error:
        return f"{title}: {error}"
    return None


def _finish_all(runs: Sequence[Sequence[Run]], jobs: int) -> list[str]:
    """`runs` are by training and seed. Each seed is begun before the next, and its first row first."""
    attempts: dict[Path, Future[str | None]] = {}
    failures = []
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), share_the_machine, (jobs,)) as pool:
        for run in (run for seeded in zip(*runs, strict=True) for run in seeded):
            minutes, first = run.plan.minutes, runs[0][run.seed]
            if run.variants[0].row.same_time:
                wait([attempts[first.folder]] if first.folder in attempts else [])
                minutes = first.record().get("seconds", 0) / 60
            if minutes == 0 or all(map(run.scores, run.variants)):
                continue
            if jobs == 1:
                failures.append(_attempt(run, minutes, False))
                continue
            attempts[run.folder] = pool.submit(_attempt, run, minutes, True)
            if len(busy := [attempt for attempt in attempts.values() if not attempt.done()]) == jobs:
                wait(busy, return_when=FIRST_COMPLETED)  # nothing is queued, so Ctrl-C starts no further run
        failures += [attempt.result() for attempt in attempts.values()]
    return list(filter(None, failures))


def _row_result(variant: Variant, runs: Sequence[Run], metric: str) -> RowResult:
    scores = [run.scores(variant) or {} for run in runs]
    if metric not in scores[0]["metrics"]:
        raise ZooError(f"There is no metric {metric!r}; the runs are kept. {suggest(metric, scores[0]['metrics'])}")
    hard = {name: Spread.of([s["conditions"][name][metric] for s in scores]) for name in variant.conditions}
    steps, seconds = (mean(run.record()[key] for run in runs) for key in ("steps", "seconds"))
    clear = Spread.of([s["metrics"][metric] for s in scores])
    return RowResult(variant.row.name, clear, hard, round(steps), seconds, **runs[0].cost(variant))


def _gain_results(plan: Plan, variants: Sequence[Variant], rows: Mapping[str, RowResult]) -> list[GainResult]:
    first, *others = (row.name for row in plan.rows)
    trainings = {variant.row.name: variant.training for variant in variants}
    same_steps = {variant.training: rows[variant.row.name] for variant in variants[::-1] if not variant.row.same_time}
    results = []
    for gain in plan.gains or [Gain(name=f"{name}, over {first}", row=name, against=first) for name in others]:
        one, other = (rows[name].under(gain.condition) if name in rows else None for name in (gain.row, gain.against))
        if one and other:
            retrained = trainings[gain.row] != trainings[gain.against]  # else the noise of training cancels
            alike = [s.values for row in same_steps.values() if retrained and (s := row.under(gain.condition))]
            differences = Spread.of([a - b for a, b in zip(one.values, other.values, strict=True)])
            needed = margin(one.values, other.values, alike)
            results.append(GainResult(gain.name, gain.claim, one.mean, other.mean, differences, needed))
    return results


def _plan(models: Sequence[str], vary: Mapping[str, Sequence[Any]], given: dict[str, Any]) -> Plan:
    document = read_comparison(models[0]) if len(models) == 1 else None
    if document and vary:
        raise ZooError("A comparison file lists its own rows, so it takes no --vary.")
    document = document or {"rows": rows_for(models, vary)}
    given = {key: value for key, value in given.items() if value not in (None, {}) and value is not False}
    if given.keys() & {"epochs", "minutes"}:
        document |= {"epochs": None, "minutes": None}
    if "set" in given and isinstance(document.get("set"), dict):
        given["set"] = document["set"] | given["set"]
    if "data" not in document | given:
        raise ZooError("Name the data to train on: --data PATH.")
    return make_plan(document | given)


def compare(
    models: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    data: DataPath | None = None,
    *,
    out: str | os.PathLike[str],
    vary: Mapping[str, Sequence[Any]] | None = None,
    changes: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    metric: str | None = None,
    conditions: bool | Sequence[str] = False,
    jobs: int = 1,
    device: str = "auto",
) -> Comparison:
    """Trains each of `models` with each combination of `vary`, or the rows of a comparison file; then scores on val.

    `changes` hold for all. Called again with the same `out`, it goes on where it was stopped. `jobs` runs train at
    once, each in a new process, so a script needs its `if __name__ == "__main__":`.
    """
    if not 1 <= jobs <= 61:  # the most that Windows can wait for
        raise ZooError("jobs must be from 1 to 61.")
    listed = models if isinstance(models, list | tuple) else [models]
    if not listed or not all(isinstance(name, str | os.PathLike) for name in listed):
        raise ZooError("Give the models by name or path, since each run builds its own; `changes` can set their keys.")
    names = [str(name) for name in listed]
    given = {"data": data and str(data), "set": dict(changes or {}), "seeds": seeds, "epochs": epochs}
    plan = _plan(names, vary or {}, given | {"minutes": minutes, "metric": metric, "conditions": conditions})
    first = open_model(plan.rows[0].model or plan.model or "", False, "cpu", "torch", plan.set | plan.rows[0].set)
    dataset = open_data(first.task, plan.data)
    counts = {split: [len(items), first.task.count(items, dataset.classes)] for split, items in dataset.splits.items()}
    variants = resolve(plan, first, [data_name(plan.data), counts])
    _claim_folder(Path(out), variants)

    runs: dict[str, list[Run]] = {}
    for variant in sorted(variants, key=lambda variant: variant.row.same_time):
        alike = [other for other in variants if other.training == variant.training]
        runs[variant.training] = [Run(plan, alike, seed, Path(out), device) for seed in range(plan.seeds)]
    try:
        failures = _finish_all(list(runs.values()), jobs)
    except BrokenExecutor:
        raise ZooError(
            "A run's process was killed, perhaps for memory. Repeat the command with fewer --jobs."
        ) from None

    metric = plan.metric or first.task.main_metric
    whole = [variant for variant in variants if all(run.scores(variant) for run in runs[variant.training])]
    rows = {variant.row.name: _row_result(variant, runs[variant.training], metric) for variant in whole}
    comparison = Comparison(data_name(plan.data), metric, list(rows.values()), _gain_results(plan, whole, rows))
    if rows:
        comparison.save(Path(out))
    if failures:
        raise ZooError(f"{len(failures)} runs failed; any other rows are in {out}. The first: {failures[0]}")
    return comparison
