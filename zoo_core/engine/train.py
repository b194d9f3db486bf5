"""`zoo train`."""

import math
import os
import shlex
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from zoo_core.engine.data import DataPath
from zoo_core.engine.processes import launched_team
from zoo_core.engine.training.request import Request
from zoo_core.engine.training.run_folder import RESUME, read_resume
from zoo_core.engine.training.set_up import set_up
from zoo_core.messages import ZooError, silence
from zoo_core.models.checkpoint import read_config, read_weights, refuse_if_used
from zoo_core.models.executor import Executor
from zoo_core.models.loading import Name, as_model, create
from zoo_core.models.model import Model


def _listed(value: object) -> list:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _require_unused(folder: Path) -> None:
    refuse_if_used(folder, ", or add --resume to go on with its run" if (folder / RESUME).exists() else "")


def train(
    model: Model | Name,
    data: DataPath | Sequence[DataPath],
    out: str | os.PathLike[str],
    *,
    minutes: float | None = None,
    epochs: int | None = None,
    resume: bool = False,
    seed: int | None = None,
    fraction: float = 1.0,
    teacher: str | None = None,
    backbone_from: Model | Name | None = None,
    credit: str | Sequence[str] | None = None,
    terms: str | Sequence[str] | None = None,
    licence: str | None = None,
    validate: bool = True,
) -> Model:
    """Trains a recipe or fine-tunes weights, and returns the best checkpoint by val, which `out` then holds.

    `data` may be several sets: the first gives the classes and val. `credit` and `terms` follow their order.
    Without `validate`, nothing is scored, and the last weights are kept.
    """
    if minutes is not None and epochs is not None:
        raise ZooError("Give minutes or epochs, not both.")
    lengths = [value for value in (minutes, epochs) if value is not None]
    if not all(0 < value < math.inf for value in lengths) or not 0 < fraction <= 1 or not 0 <= (seed or 0) < 2**31:
        raise ZooError("minutes and epochs must be above 0, fraction above 0 and at most 1, and seed 0 or more.")
    began, folder = time.monotonic(), Path(out)
    source = (model.fresh() if model.fresh else model) if isinstance(model, Model) else create(model)
    team = launched_team(source.executor.device)
    earlier = team.from_first(lambda: read_resume(folder) if resume else _require_unused(folder))
    lender = as_model(backbone_from) if backbone_from else None
    seed = seed if seed is not None else earlier[0].seed if earlier else 0
    request = Request(source, _listed(data), folder, minutes, epochs, seed, fraction, teacher, lender, validate)
    with silence(not team.is_first), tempfile.TemporaryDirectory(prefix="zoo-views-") as scratch:
        provenance = request.provenance(_listed(credit), _listed(terms), licence)
        set_up(request, provenance, earlier, Path(scratch), began, team).train()
    config, weights = team.from_first(lambda: (read_config(folder, out), read_weights(folder, out)))
    executor = Executor(str(out), config, weights, device=source.executor.device, runtime=source.executor.choice)
    return Model(executor, shlex.quote(f"./{folder.resolve().name}"))
