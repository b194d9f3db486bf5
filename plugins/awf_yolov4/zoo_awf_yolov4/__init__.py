"""AWF-YOLOv4: what the plugin registers."""

from zoo_core.registry import Entry, bundled, hookimpl

_TASK = "detection"
_PEOPLE = "cameraman", "astronaut"
_WEIGHTS = bundled(__file__, "awf-yolov4-lite.peopleart")


@hookimpl
def zoo_models() -> list[Entry]:
    recipes = f"{__name__}.recipes"
    return [
        Entry("awf-yolov4", "People in paintings and photos, in one stage", "", _TASK, _WEIGHTS, examples=_PEOPLE),
        Entry("awf-yolov4-lite", "AWF-YOLOv4 on MobileNetV3, for a CPU", f"{recipes}:LITE", _TASK, _WEIGHTS),
        Entry("awf-yolov4-lite.peopleart", "awf-yolov4-lite trained on People-Art", task=_TASK, weights=_WEIGHTS),
        Entry("awf-yolov4-csp53", "AWF-YOLOv4 as the paper built it", f"{recipes}:CSP53", _TASK),
        Entry("yolov4", "YOLOv4 without the paper's additions", f"{recipes}:YOLOV4", _TASK),
    ]


@hookimpl
def zoo_backbones() -> list[Entry]:
    return [Entry("cspdarknet53", "CSPDarknet53 with Mish, as in Darknet", f"{__name__}.darknet:CSPDarknet53")]


@hookimpl
def zoo_necks() -> list[Entry]:
    return [
        Entry("spp", "Spatial pyramid pooling on the coarsest map", f"{__name__}.necks:SPP"),
        Entry("cross-stage-pan", "PAN with skips from each level's input", f"{__name__}.necks:CrossStagePAN"),
    ]


@hookimpl
def zoo_heads() -> list[Entry]:
    return [Entry("yolo", "Three anchors a cell, on each map", f"{__name__}.head:YoloHead", _TASK)]


@hookimpl
def zoo_losses() -> list[Entry]:
    return [Entry("yolo", "Box, objectness and class terms", f"{__name__}.loss:YoloLoss", _TASK)]


@hookimpl
def zoo_modifiers() -> list[Entry]:
    return [Entry("awf", "Adaptive weighted fusion in residual blocks", f"{__name__}.fusion:AWF")]


@hookimpl
def zoo_transforms() -> list[Entry]:
    return [Entry("wavelet-denoise", "Wavelet threshold denoising", f"{__name__}.denoise:WaveletDenoise")]


@hookimpl
def zoo_commands() -> list[Entry]:
    target = f"{__name__}.darknet_weights:import_darknet"
    return [Entry("import-darknet", "Turn Darknet's yolov4.weights into a checkpoint.", target)]
