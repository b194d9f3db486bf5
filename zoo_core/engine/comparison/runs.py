"""One training of a comparison. Its folder is named by all that decides its weights, so it is never made twice."""

import csv
import hashlib
import json
import multiprocessing
import os
import re
import threading
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from zoo_core.engine.bench import bench
from zoo_core.engine.comparison.plan import Plan, Row
from zoo_core.engine.evaluate import conditions_of, evaluate
from zoo_core.engine.train import train
from zoo_core.engine.training.run_folder import RESUME
from zoo_core.media.documents import read_json
from zoo_core.media.files import read_lines
from zoo_core.messages import ZooError, silence
from zoo_core.models.checkpoint import write_files
from zoo_core.models.loading import load, open_model
from zoo_core.models.model import Model
from zoo_core.models.network import make_loss
from zoo_core.models.recipe import Spec, complete

_RECORD = "comparison-run.json"


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]


@dataclass
class Variant:
    """A row, resolved. Rows that differ only in their post-processor have one `training`."""

    row: Row
    model: str
    changes: dict[str, Any]
    postprocessor: Spec
    training: str
    conditions: list[str]

    @property
    def scoring(self) -> str:
        return _digest(self.postprocessor)

    def open(self, device: str = "auto") -> Model:
        return open_model(self.model, False, device, "torch", self.changes)


def resolve(plan: Plan, first: Model, data_identity: Any) -> list[Variant]:
    """Builds every row, so that a mistake in the last shows before the first is trained."""
    variants: list[Variant] = []
    folders: dict[str, str] = {}
    steps = {
        "train.epochs": plan.epochs or first.recipe["train"]["epochs"],
        "train.batch": first.recipe["train"]["batch"],
    }
    for row in plan.rows:
        name, changes = row.model or plan.model or "", plan.set | steps | row.set
        try:
            model = open_model(name, False, "cpu", "torch", changes)
            make_loss(model.recipe, model.network, len(model.classes))
        except ZooError as error:
            raise ZooError(f"In the row {row.name!r}: {error}") from None
        if model.recipe["task"] != first.recipe["task"]:
            raise ZooError(f"The rows {plan.rows[0].name!r} and {row.name!r} are for different tasks.")
        recipe, start = complete(model.recipe), hashlib.sha256(model.executor.weights or b"").hexdigest()
        length = variants[0].training if row.same_time else plan.minutes
        digest = _digest(recipe | {"postprocessor": None}, start, length, plan.fraction, data_identity)
        readable = re.sub(r"[^a-z0-9]+", "-", row.name.lower())[:40].strip("-")
        folders.setdefault(digest, f"{readable or 'row'}-{digest}")
        needed = [gain.condition for gain in plan.gains if gain.condition and row.name in (gain.row, gain.against)]
        conditions = list(conditions_of(model.task, plan.conditions) | conditions_of(model.task, needed))
        variants.append(Variant(row, name, changes, recipe["postprocessor"], folders[digest], conditions))
    return variants


@dataclass
class Run:
    plan: Plan
    variants: list[Variant]  # of one training
    seed: int
    out: Path
    device: str

    @property
    def folder(self) -> Path:
        return self.out / "runs" / self.variants[0].training / f"seed-{self.seed}"

    def record(self) -> dict[str, Any]:
        """Empty until the training has ended."""
        return read_json(self.folder / _RECORD) if (self.folder / _RECORD).is_file() else {}

    def _note(self, **facts: Any) -> None:
        write_files(self.folder, {_RECORD: json.dumps(self.record() | facts, indent=1).encode()})

    def scores(self, variant: Variant) -> dict[str, Any] | None:
        scores = self.record().get(f"scores {variant.scoring}")
        return scores if scores and scores["conditions"].keys() >= set(variant.conditions) else None

    def _trained(self, variant: Variant, runtime: str) -> Model:
        return load(self.folder, device=self.device, runtime=runtime, postprocessor=variant.postprocessor)

    def finish(self, minutes: float | None) -> None:
        """Does whatever is still missing. The last weights are scored, since choosing by val would flatter them."""
        if not self.record():
            model, resume = self.variants[0].open(self.device), (self.folder / RESUME).exists()
            options: dict[str, Any] = {"minutes": minutes, "seed": self.seed, "fraction": self.plan.fraction}
            train(model, self.plan.data, self.folder, resume=resume, validate=False, **options)
            *_, last = csv.DictReader(read_lines(self.folder / "metrics.csv"))
            self._note(steps=int(last["step"]), seconds=float(last["seconds"]))
        (self.folder / RESUME).unlink(missing_ok=True)
        for variant in self.variants:
            if not self.scores(variant):
                with silence():
                    scores = evaluate(self._trained(variant, "torch"), self.plan.data, "val", variant.conditions)
                key = f"scores {variant.scoring}"
                conditions = self.record().get(key, {}).get("conditions", {}) | scores.conditions
                self._note(**{key: {"metrics": scores.metrics, "conditions": conditions}})

    def cost(self, variant: Variant) -> dict[str, Any]:
        """Of a 4:3 picture at the model's size. A multiplication and its addition are two FLOPs."""
        key = f"cost {variant.scoring}"
        if key not in self.record():
            model = self._trained(variant, "auto")
            timing, (width, height) = bench(model, seconds=1), model.fitting.input_size((4, 3))
            with torch.no_grad(), FlopCounterMode(display=False) as counter:
                model.network(torch.zeros(1, 3, height, width))
            parameters = sum(parameter.numel() for parameter in model.network.parameters())
            cost = {"parameters": parameters, "flops": counter.get_total_flops()}
            self._note(**{key: cost | {name: timing[name] for name in ("latency_ms", "runtime")}})
        return self.record()[key]


def share_the_machine(jobs: int) -> None:
    """In each of several processes that train at once. It ends when its parent does, however that ends."""
    if parent := multiprocessing.parent_process():
        threading.Thread(target=lambda: (wait([parent.sentinel]), os._exit(1)), daemon=True).start()
    os.environ["LOCAL_WORLD_SIZE"] = str(jobs)
    torch.set_num_threads(max(1, torch.get_num_threads() // jobs))
