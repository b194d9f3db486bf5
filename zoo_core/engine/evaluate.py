"""The evaluation loop."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zoo_core.engine.data import DataPath, open_data
from zoo_core.media.conditions import CONDITIONS, Change
from zoo_core.media.pictures import Picture, read_picture
from zoo_core.messages import ZooError, progress, say, suggest
from zoo_core.models.assemble import make_part
from zoo_core.models.loading import Name, as_model
from zoo_core.models.model import Model
from zoo_core.models.stream import Stream
from zoo_core.tasks.base import Scores
from zoo_core.tasks.dataset import Item, by_clip, relabel

Gather = Callable[[list[Any]], list[Any]]


def _random(item: Item) -> np.random.Generator:
    """Seeded by the name of the picture, or of its clip: a clip keeps its conditions."""
    return np.random.default_rng(list(Path(item.clip or item.path).name.encode(errors="replace")))


def _seen(item: Item, change: Change | None) -> Path | Picture:
    if change is None:
        return item.path
    picture = read_picture(item.path)
    picture.image = Image.fromarray(change(np.asarray(picture.image), _random(item)))
    return picture


def score_items(
    model: Model,
    items: Sequence[Item],
    extras: bool = True,
    share: slice = slice(None),
    gather: Gather = list,
    change: Change | None = None,
) -> Scores:
    """Scores `items`, whose labels count the model's classes. With `extras`, also by the recipe's own metrics.

    Among several processes, each takes its `share` of the clips or pictures, and `gather` joins their lists.
    """
    groups = by_clip(items)[share]
    own = [item for group in groups for item in group]
    model.executor.runtime(len(own))
    postprocess = model.postprocessor_with(model.postprocessor.for_scoring)
    metrics = [make_part("metrics", spec) for spec in model.recipe["metrics"]] if extras else []
    if model.executor.signature.stateful:
        runs = (model.candidates_of((_seen(item, change) for item in group), stream=Stream()) for group in groups)
    else:
        runs = (model.candidates_of(_seen(item, change) for item in group) for group in [own])
    rows = []
    with progress("Scoring", len(own)) as update:
        for index, (item, found) in enumerate(zip(own, itertools.chain.from_iterable(runs), strict=True)):
            result = model.task.result(found.picture, model.classes, postprocess(found.found), found.found)
            measured = {k: v for metric in metrics for k, v in metric(model, found.picture, _random(item)).items()}
            rows.append((model.task.observe(result, item), measured))
            update(index + 1, "")
    rows = gather(rows)
    scores, values = model.task.score([row[0] for row in rows], model.classes), defaultdict(list)
    for name, value in (pair for row in rows for pair in row[1].items()):
        values[name].append(value)
    scores.metrics |= {name: float(np.mean(column)) for name, column in values.items()}
    return scores


def items_for(model: Model, data: DataPath, split: str | None) -> list[Item]:
    """A split's items in terms of the model's classes, which are matched by name."""
    dataset = open_data(model.task, data)
    name, items = dataset.for_scoring(split)
    known = set(model.classes)
    lacking = [name for name in dataset.classes if name not in known]
    items = relabel(items, dataset.classes, model.classes)
    if len(lacking) == len(dataset.classes) or not items:
        raise ZooError(
            f"The model and the data share no class. The model has: {', '.join(model.classes[:10])}. "
            f"The data has: {', '.join(dataset.classes[:10])}."
        )
    if lacking:
        shared = len(dataset.classes) - len(lacking)
        say(f"Scored on the {shared} shared classes. The model lacks {len(lacking)}: {', '.join(lacking[:10])}.")
    say(f"Scoring {len(items)} pictures of the split {name}.")
    return items


def evaluate(
    model: Model | Name, data: DataPath, split: str | None = None, conditions: bool | Sequence[str] = False
) -> Scores:
    """Scores a model on a split: by default val, or the only one.

    `conditions` scores it again under each hard condition, or under the named ones.
    """
    model = as_model(model)
    model.require_trained()
    names = list(CONDITIONS) if conditions is True else list(conditions or ())
    if unknown := next((name for name in names if name not in CONDITIONS), None):
        raise ZooError(f"There is no condition {unknown!r}. {suggest(unknown, CONDITIONS)}")
    items = items_for(model, data, split)
    scores = score_items(model, items)
    scores.conditions = {name: score_items(model, items, False, change=CONDITIONS[name]).metrics for name in names}
    return scores
