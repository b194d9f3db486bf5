"""A recipe for a repository, from its own configuration."""

import re
from typing import Any

from transformers.models.auto import modeling_auto

from zoo_core.media.files import read_text
from zoo_core.messages import ZooError
from zoo_transformers import source

_KINDS = (  # transformers' list of such classes, then our task, head and post-processor
    (modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES, "detection", "detector", "threshold"),
    (modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES, "classification", "classifier", "top-k"),
    (modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES, "segmentation", "segmenter", "argmax"),
)


def from_repo(repo: str) -> dict[str, Any]:
    folder = source.fetch(repo)
    settings = source.read_settings(folder, "config.json")
    config, declared = source.make_config(settings), set(settings.get("architectures") or ())
    for classes, task, head, postprocessor in _KINDS:
        names = classes.get(config.model_type, ())
        if declared & ({names} if isinstance(names, str) else set(names)):
            card = read_text(folder / "README.md") if (folder / "README.md").is_file() else ""
            licence = re.search(r"^license: *(\S+)", card, re.MULTILINE)
            side = getattr(config, "image_size", None)
            processor = source.read_settings(folder, "preprocessor_config.json")
            return {
                "task": f"core/{task}",
                "size": side if isinstance(side, int) else 224 if task == "classification" else 800,
                "head": {"name": f"transformers/{head}", "repo": repo, "config": settings, "processor": processor},
                "postprocessor": f"core/{postprocessor}",
                "published": {
                    "classes": [config.id2label.get(i, "N/A") for i in range(config.num_labels)],
                    "licence": licence[1] if licence else "unknown",
                },
            }
    raise ZooError(f"{repo} is a {'/'.join(declared) or config.model_type}, not a detector, classifier or segmenter.")


def detr() -> dict[str, Any]:
    return from_repo("facebook/detr-resnet-50")
