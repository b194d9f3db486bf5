"""From whatever names a model to the model."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zoo_core.media.documents import read_document
from zoo_core.messages import ZooError, suggest
from zoo_core.models.changes import apply_changes, keeps_weights
from zoo_core.models.checkpoint import CARD, CONFIG, WEIGHTS, Config, Provenance, read_config, read_weights
from zoo_core.models.executor import Executor
from zoo_core.models.model import Model
from zoo_core.models.recipe import complete, normalise
from zoo_core.parts.hub_files import download
from zoo_core.registry import Entry, entries, find
from zoo_core.registry.discovery import matches

Name = str | os.PathLike[str] | Mapping[str, Any]
_SHORT_KEYS = {"projection": "views.projection", "tile": "views.tile"}


@dataclass
class _Found:
    config: Config
    origin: str
    weights: bytes | None = None
    published: bool = False
    export: Path | None = None
    is_recipe: bool = False


def _from_folder(folder: Path, name: str, origin: str) -> _Found:
    config = read_config(folder, name)
    if config.graphs:
        return _Found(config, origin, export=folder)
    return _Found(config, origin, weights=read_weights(folder, name))


def _from_hub(reference: str) -> _Found:
    files = CONFIG, WEIGHTS, CARD, "*.onnx"
    folder = download(reference.removeprefix("hf:"), files, check=lambda folder: read_config(folder, reference))
    return _from_folder(folder, reference, reference)


def _from_recipe(raw: Any, origin: str, may_be_published: bool = False) -> _Found:
    """A registered recipe for a whole network may carry `published`: the classes and licence of its own weights."""
    published = raw.pop("published", None) if may_be_published else None
    recipe = normalise(raw)
    if published:
        config = Config(recipe, list(published["classes"]), Provenance(licence=published["licence"]))
        return _Found(config, origin, published=True)
    return _Found(Config(recipe, list(find("tasks", recipe["task"]).load().default_classes)), origin, is_recipe=True)


def _from_entry(entry: Entry, name: str, with_weights: bool) -> _Found:
    if entry.weights and (with_weights or not entry.target):
        if isinstance(entry.weights, str):
            found = _from_hub(entry.weights)
        elif entry.weights.is_dir():
            found = _from_folder(entry.weights, name, name)
        else:
            raise ZooError(f"The weights of {name} are missing: there is no folder {entry.weights}.")
        return replace(found, origin=name, is_recipe=bool(entry.target))
    target = entry.load()
    raw = target(entry.variant) if entry.variant else target() if callable(target) else target
    return _from_recipe(dict(raw), name, may_be_published=True)


def _find(name: Name, with_weights: bool) -> _Found:
    if isinstance(name, Mapping):
        return _from_recipe(name, "RECIPE")
    if isinstance(name, str) and name.startswith("hf:"):
        return _from_hub(name)
    if isinstance(name, str) and matches("models", name):
        return _from_entry(find("models", name), name, with_weights)
    path = Path(name).expanduser()
    if path.is_dir():
        return _from_folder(path, str(name), f"./{path.resolve().name}")
    if path.is_file() and path.suffix.lower() in (".json", ".yaml", ".yml"):
        return _from_recipe(read_document(path), path.name)
    if path.exists():
        raise ZooError(f"{name} is not a model: name a checkpoint's folder, or a recipe file (.json or .yaml).")
    known = [entry.name for entry in entries("models")]
    raise ZooError(f"There is no model or folder called {str(name)!r}. {suggest(str(name), known)}")


def _as_setting(key: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    return f" --set {shlex.quote(f'{key}={text}')}"


def open_model(name: Name, with_weights: bool, device: str, runtime: str, changes: Mapping[str, Any]) -> Model:
    changes = {_SHORT_KEYS.get(key) or key.replace("__", "."): value for key, value in changes.items()}
    found, label = _find(name, with_weights), "the recipe" if isinstance(name, Mapping) else str(name)
    recipe = apply_changes(found.config.recipe, changes)
    had_weights = bool(found.weights or found.published or found.export)
    kept = had_weights and keeps_weights(found.config.recipe, recipe)
    if kept:
        config = replace(found.config, recipe=recipe)
        if any(recipe[key] != found.config.recipe[key] for key in recipe if key not in ("train", "loss")):
            config.provenance = replace(config.provenance, scores={}, scored_on="")  # measured with other settings
        executor = Executor(label, config, found.weights, found.published, found.export, device, runtime)
    else:
        executor = Executor(label, Config(complete(recipe), found.config.classes), device=device, runtime=runtime)
    model = Model(executor, shlex.quote(found.origin) + "".join(_as_setting(*change) for change in changes.items()))
    if had_weights and not kept:
        model.untrained_because = " once a part with weights is changed"
    if kept and found.is_recipe:
        model.fresh = lambda: open_model(name, False, device, runtime, changes)
    _ = executor.signature  # faults in the recipe or the weights show now, not at the first picture
    return model


def load(name: Name, *, device: str = "auto", runtime: str = "auto", **changes: Any) -> Model:
    """A registered name, a checkpoint or export folder, a recipe file, `hf:user/repo`, or `timm:<name>` and the like.

    `changes` are the keys of `--set`, with `__` for a dot: `postprocessor__score_threshold=0.3`.
    """
    return open_model(name, True, device, runtime, changes)


def create(name: Name, *, device: str = "auto", runtime: str = "auto", **changes: Any) -> Model:
    """As `load`, but a recipe's name gives the untrained recipe, not its default weights."""
    return open_model(name, False, device, runtime, changes)


def as_model(model: Model | Name) -> Model:
    return model if isinstance(model, Model) else load(model)
