"""Times whole jobs through the API, the command and the demo, for docs/benchmarks.md. It writes its own inputs."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
from gradio_client import Client, handle_file
from PIL import Image

import zoo_core as zoo
from zoo_core.media.video_writer import write_video

MODEL = "awf-yolov4"
Jobs = dict[str, tuple[Callable[[], object] | None, ...]]
ZOO = sys.executable, "-m", "zoo_core"


def write_inputs() -> None:
    photo = zoo.read_picture(zoo.sample_pictures()[0]).image
    photo.resize((640, 480)).save("one.jpg", quality=90)
    photo.resize((6000, 4000)).save("24mp.jpg", quality=90)
    photo.resize((32, 24)).save("small.jpg")
    box = "<object><name>a</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>20</xmax><ymax>20</ymax></bndbox></object>"
    for folder, source, count in ("many", "one.jpg", 1000), ("labelled", "small.jpg", 100_000):
        Path(folder).mkdir()
        for n in range(count):
            Path(folder, f"{n}.jpg").write_bytes(Path(source).read_bytes())
            Path(folder, f"{n}.xml").write_text(f"<annotation>{box}</annotation>")
    wide = np.asarray(photo.resize((1920, 1080)))
    with write_video(Path("minute.mp4")) as write:
        for n in range(1500):
            write(Image.fromarray(np.roll(wide, 2 * n, 1)), n / 25)


def seconds(job: Callable[[], object] | None) -> str:
    if job is None:
        return ""
    started = time.perf_counter()
    job()
    return f"{time.perf_counter() - started:.3g}"


def command(*words: str) -> Callable[[], object]:
    return partial(subprocess.run, [*ZOO, *words], check=True, capture_output=True)


def first_answer(server: "subprocess.Popen[str]") -> Client:
    client = Client(re.findall(r"http://\S+", server.stdout.readline() if server.stdout else "")[0], verbose=False)
    client.predict(MODEL, handle_file("one.jpg"), {}, api_name="/predict")
    return client


def cold_start() -> tuple[Callable[[], object], ...]:
    def demo() -> None:
        with subprocess.Popen([*ZOO, "demo"], stdout=subprocess.PIPE, text=True) as server:
            first_answer(server)
            server.kill()

    code = f"import zoo_core as zoo; zoo.load('{MODEL}')('one.jpg')"
    return partial(subprocess.run, [sys.executable, "-c", code], check=True), command("predict", MODEL, "one.jpg"), demo


def show(jobs: Jobs) -> None:
    for name, ways in jobs.items():
        print(f"| {name} | {' | '.join(map(seconds, ways))} |", flush=True)


def main(client: Client) -> None:
    model = zoo.load(MODEL)

    def demo(path: str) -> Callable[[], object]:
        return partial(client.predict, MODEL, handle_file(path), {}, api_name="/predict")

    model(["one.jpg"] * 30), demo("small.jpg")()
    jobs: Jobs = {
        "a cold start and one picture": cold_start(),
        "one 640x480 JPEG": (partial(model, "one.jpg"), None, demo("one.jpg")),
        "a 24-megapixel JPEG": (partial(model, "24mp.jpg"), command("predict", MODEL, "24mp.jpg"), demo("24mp.jpg")),
        "1,000 640x480 JPEGs": (partial(model, "many"), command("predict", MODEL, "many"), None),
        "a minute of 1080p": (
            lambda: sum(1 for _ in model.stream("minute.mp4")),
            command("predict", MODEL, "minute.mp4"),
            demo("minute.mp4"),
        ),
        "`zoo data` on 100,000 VOC files": (partial(zoo.survey, "labelled"), command("data", "labelled"), None),
    }
    show(jobs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["ZOO_CACHE"] = os.environ["TMPDIR"] = scratch
        write_inputs()
        print("| Seconds for | API | Command | Demo |\n|---|--:|--:|--:|")
        show({"a cold start and one picture, with no graph cached": cold_start()})
        with subprocess.Popen([*ZOO, "demo"], stdout=subprocess.PIPE, text=True) as server:
            try:
                main(first_answer(server))
            finally:
                server.terminate()
