"""A run's folder: the best checkpoint, the state to resume from, and the curves."""

import csv
import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from zoo_core.messages import ZooError
from zoo_core.models.card import write_card
from zoo_core.models.checkpoint import CARD, CONFIG, WEIGHTS, Config, write_files
from zoo_core.models.weights import to_bytes
from zoo_core.parts.contracts import Tensors

RESUME = "resume.safetensors"


@dataclass
class RunState:
    """Everything about a run but its tensors."""

    identity: dict[str, Any]  # what must be the same when it is resumed
    seed: int
    minutes: float | None
    epochs: int | None
    step: int = 0
    seconds: float = 0.0
    setup_seconds: float = 0.0  # before the first step
    bfloat16: bool | None = None  # None until it is measured
    step_seconds: dict[str, list[float]] = field(default_factory=dict)  # by precision, while measuring
    validation_seconds: float | None = None
    best: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)


def save_resume(folder: Path, state: RunState, tensors: Tensors) -> None:
    write_files(folder, {RESUME: to_bytes(tensors, metadata={"run": json.dumps(asdict(state))})})


def read_resume(folder: Path) -> tuple[RunState, Tensors]:
    if not (folder / RESUME).is_file():
        raise ZooError(f"{folder} holds no run to resume: it has no {RESUME}.")
    try:
        with safe_open(folder / RESUME, "pt") as file:
            names = file.keys()
            return RunState(**json.loads(file.metadata()["run"])), {
                name: file.get_tensor(name).clone() for name in names
            }
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ZooError(f"{folder / RESUME} is damaged: {error}.") from None


def save_checkpoint(folder: Path, config: Config, tensors: Tensors) -> None:
    card = write_card(config, "path/to/this/folder")
    write_files(folder, {WEIGHTS: to_bytes(tensors), CARD: card.encode(), CONFIG: config.to_json().encode()})


def save_table(folder: Path, history: list[dict[str, float]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in history for key in row)))
    writer.writeheader()
    writer.writerows({key: round(value, 6) for key, value in row.items()} for row in history)
    write_files(folder, {"metrics.csv": text.getvalue().encode()})


def save_curves(folder: Path, history: list[dict[str, float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 3.8), layout="constrained")
    for axes, (prefix, title) in zip(figure.subplots(1, 2), (("loss_", "Training loss"), ("val_", "Val")), strict=True):
        for key in dict.fromkeys(key for row in history for key in row if key.startswith(prefix)):
            points = [(row["epoch"], row[key]) for row in history if key in row]
            if prefix == "loss_" or max(value for _, value in points) <= 1:
                axes.plot(*zip(*points, strict=True), marker=".", label=key.removeprefix(prefix))
        axes.set(title=title, xlabel="epoch")
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    write_files(folder, {"curves.png": picture.getvalue()})
