"""`zoo render-volume`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zoo_core.cli.shared import Device, ModelName, open_model


def render_volume(
    model: ModelName,
    video: Annotated[Path, Argument(help="A video, or a folder of frames.")],
    out: Annotated[Path, Option(help="The MP4 to write.")] = Path("predictions/volume.mp4"),
    stereo: Annotated[bool, Option("--stereo", help="Left and right eyes, side by side.")] = False,
    seconds: Annotated[float, Option(min=0.04, max=120, help="The length of the camera's swing.")] = 4.0,
    width: Annotated[int, Option(min=16, max=2048, help="Of each eye's view.")] = 480,
    device: Device = "auto",
) -> None:
    from zoo_densenet3d.trail import render_trail

    print(render_trail(open_model(model, None, device), video, out, stereo, seconds, width))
