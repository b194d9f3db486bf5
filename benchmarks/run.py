"""Times zoo beside its peers. `run.py` rewrites the table in docs/benchmarks.md; `run.py NAME...` prints some rows.

The peers get an environment of their own, which sees this one's packages, and their telemetry is off.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent


def peer_python() -> Path:
    folder = HERE / ".venv"
    paths = sysconfig.get_paths(vars={"base": folder, "platbase": folder})
    python = Path(paths["scripts"], "python")
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        Path(paths["purelib"], "zoo.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-deps", "-r", HERE / "peers.txt"], check=True)
        (folder / "ready").touch()
    return python


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        quiet = {
            "YOLO_OFFLINE": "true",
            "YOLO_AUTOINSTALL": "false",
            "YOLO_VERBOSE": "false",
            "YOLO_CONFIG_DIR": scratch,
        }
        environment = os.environ | quiet | {"ZOO_CACHE": scratch, "PYTHONWARNINGS": "ignore"}
        sys.exit(subprocess.call([peer_python(), HERE / "contests.py", *sys.argv[1:]], cwd=scratch, env=environment))
