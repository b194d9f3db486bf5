"""Prints every library that users need at the oldest version that we declare, and then the tools of the tests."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent

if __name__ == "__main__":
    for file in ROOT / "pyproject.toml", ROOT / "demo" / "pyproject.toml", *ROOT.glob("plugins/*/pyproject.toml"):
        project = tomllib.loads(file.read_text("utf-8"))["project"]
        extras = project.get("optional-dependencies", {})
        needed = [name for name in project["dependencies"] + extras.get("int8", []) if not name.startswith("zoo-")]
        print(*(name.replace(">=", "==") for name in needed), *extras.get("dev", []), sep="\n")
