"""The 3D DenseNet: what the plugin registers."""

from zoo_core.registry import Entry, bundled, hookimpl

_TASK = "video-segmentation"
_PEOPLE = "cameraman", "astronaut"
_WEIGHTS = bundled(__file__, "densenet3d-lite.davis")


@hookimpl
def zoo_models() -> list[Entry]:
    recipes = f"{__name__}.recipes"
    return [
        Entry(
            "densenet3d", "Cuts out the subject of a video as its frames arrive", "", _TASK, _WEIGHTS, examples=_PEOPLE
        ),
        Entry("densenet3d-lite", "The 3D DenseNet cut to run in real time", f"{recipes}:LITE", _TASK, _WEIGHTS),
        Entry("densenet3d-lite.davis", "densenet3d-lite trained on ten DAVIS clips", task=_TASK, weights=_WEIGHTS),
        Entry("densenet3d-121", "DenseNet-121 inflated to three frames", f"{recipes}:DENSENET121", _TASK),
    ]


@hookimpl
def zoo_backbones() -> list[Entry]:
    return [Entry("densenet3d", "Dense blocks of causal 3D convolutions", f"{__name__}.backbone:DenseNet3D")]


@hookimpl
def zoo_transforms() -> list[Entry]:
    return [Entry("motion-crop", "Looks only where things have moved", f"{__name__}.motion_crop:MotionCrop", _TASK)]


@hookimpl
def zoo_commands() -> list[Entry]:
    return [Entry("render-volume", "Render a subject's path through time.", f"{__name__}.command:render_volume")]
