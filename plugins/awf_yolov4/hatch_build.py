"""Copies this plugin's weights from the checkout into the sdist and the wheel."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleWeights(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for name in self.config["weights"]:
            inside = f"{self.config['package']}/weights/{name}"
            if version != "editable" and not Path(self.root, inside).is_dir():  # an sdist already has them
                build_data["force_include"][str(Path(self.root, "../../weights", name).resolve())] = inside
