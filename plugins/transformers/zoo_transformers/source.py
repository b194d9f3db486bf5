"""Builds transformers' own classes from plain data. Safetensors only; no code and no further repository is loaded."""

import re
from pathlib import Path
from typing import Any

import transformers

from zoo_core.media.documents import read_json
from zoo_core.messages import ZooError
from zoo_core.parts.hub_files import download

_FILES = [
    "config.json",
    "preprocessor_config.json",
    "model.safetensors",
    "model-*.safetensors",
    "*.index.json",
    "README.md",
]
_POINTERS = re.compile(
    r"^_|auto_map|custom_pipelines|implementation|quantization_config|transformers_weights|repo_path"
)

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def fetch(repo: str) -> Path:
    folder = Path(repo) if repo.startswith(("./", "/")) else download(repo, _FILES)
    if not any(folder.glob("*.safetensors")) or not (folder / "config.json").is_file():
        raise ZooError(f"{repo} has no config.json with safetensors weights, and zoo loads no pickle.")
    return folder


def harmless(settings: Any) -> Any:
    """A configuration without the keys that make transformers load code, or weights from elsewhere."""
    if not isinstance(settings, dict):
        return settings
    kept = {key: harmless(value) for key, value in settings.items() if not _POINTERS.search(key)}
    for key in ("backbone", "architecture"):
        if isinstance(kept.get(key), str) and not re.fullmatch(r"[\w.-]+", kept[key]):
            raise ZooError(f"The model's configuration names another repository or path as its {key}: {kept[key]!r}.")
    for key in {"model_args", "backbone_kwargs"} & kept.keys():  # these go to timm
        if set(kept[key] or ()) - {"out_indices", "in_chans", "output_stride"}:
            raise ZooError(f"The model's configuration passes options to timm in {key}, which zoo does not allow.")
    return kept | ({"use_pretrained_backbone": False} if "use_pretrained_backbone" in kept else {})


def read_settings(folder: Path, name: str) -> dict[str, Any]:
    if not (folder / name).is_file():
        raise ZooError(f"The model has no {name}.")
    return harmless(read_json(folder / name))


def make_config(settings: dict[str, Any]) -> Any:
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise ZooError(f"transformers has no model type {settings.get('model_type')!r}, and remote code is never run.")
    return transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(harmless(settings))


def make_model(auto_class: Any, config: Any, folder: Path | None) -> Any:
    if folder is None:
        return auto_class.from_config(config, trust_remote_code=False)
    model, report = auto_class.from_pretrained(
        folder, config=config, use_safetensors=True, trust_remote_code=False, dtype="float32", output_loading_info=True
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ZooError(f"The model's weights lack {len(missing)} tensors, the first being {missing[0]}.")
    return model
