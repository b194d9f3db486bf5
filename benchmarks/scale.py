"""Times commands on a usual job and on one ten times as large, for docs/benchmarks.md. It writes its own inputs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import zoo_core as zoo
from zoo_core.media.video_writer import write_video

PHOTO = zoo.read_picture(zoo.sample_pictures()[0]).image
SMALL = "--set", "size=64", "--set", "train.batch=64", "--set", "train.cache_mb=64", "--epochs", "1"


def _copy(path: Path) -> None:
    """A picture of its own content, so that none is taken for another's twin."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(Path("small.jpg").read_bytes() + str(path).encode())


def boxes(folder: Path, pictures: int, classes: int) -> None:
    """YOLO's layout, with five boxes a picture; a tenth is val."""
    for n in range(pictures):
        split = "val" if n % 10 == 0 else "train"
        _copy(folder / split / f"{n}.jpg")
        rows = (f"{(n // 10 + k) % classes} {0.1 + 0.2 * k} 0.5 0.15 {0.2 + n % 7 / 10}\n" for k in range(5))
        (folder / split / f"{n}.txt").write_text("".join(rows))
    (folder / "data.yaml").write_text(
        json.dumps({"train": "train", "val": "val", "names": [*map(str, range(classes))]})
    )


def class_folders(folder: Path, pictures: int, classes: int) -> None:
    for n in range(pictures):
        _copy(folder / ("val" if n % 10 == 0 else "train") / str(n // 10 % classes) / f"{n}.jpg")


def video(path: Path, minutes: int) -> None:
    frame = np.asarray(PHOTO.resize((160, 90)))
    with write_video(path) as write:
        for n in range(minutes * 60 * 25):
            write(Image.fromarray(np.roll(frame, n, 1)), n / 25)


def measure(*words: object) -> str:
    """Seconds and the most resident memory."""
    started, most = time.perf_counter(), 0
    with psutil.Popen([sys.executable, "-m", "zoo_core", *map(str, words)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                most = max(most, process.memory_info().rss)
            time.sleep(0.05)
    assert process.returncode == 0
    return f"{time.perf_counter() - started:.1f} s, {most / 1e9:.2f} GB"


def labelled(write: Callable[[Path, int, int], None], model: str) -> None:
    sets = [Path(f"{write.__name__}{factor}") for factor in (1, 10)]
    for folder, factor in zip(sets, (1, 10), strict=True):
        write(folder, 10_000 * factor, 100 * factor)
    commands: dict[str, Callable[[Path], tuple[object, ...]]] = {
        "zoo data": lambda data: ("data", data),
        f"zoo train {model}": lambda data: ("train", model, "--data", data, "--out", f"{data}-run", *SMALL),
        "zoo eval --report": lambda data: ("eval", f"{data}-run", "--data", data, "--report", f"{data}-report"),
    }
    for name, words in commands.items():
        print(
            f"| `{name}`, {write.__name__.replace('_', ' ')} | {' | '.join(measure(*words(s)) for s in sets)} |",
            flush=True,
        )


def videos() -> None:
    for minutes in 6, 60:
        video(Path(f"{minutes}.mp4"), minutes)
    model = "densenet3d", "--set", "size=64", "--runtime", "openvino"
    zoo.load("densenet3d", runtime="openvino")(PHOTO)
    cells = (measure("predict", *model, f"{minutes}.mp4") for minutes in (6, 60))
    print(f"| `zoo predict densenet3d`, to masks and a video | {' | '.join(cells)} |", flush=True)


JOBS: dict[str, Callable[[], None]] = {
    "boxes": lambda: labelled(boxes, "awf-yolov4-lite"),
    "classes": lambda: labelled(class_folders, "classroom-scene-lite"),
    "video": videos,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["ZOO_CACHE"] = scratch
        PHOTO.resize((64, 48)).save("small.jpg")
        for job in sys.argv[1:] or JOBS:
            JOBS[job]()
