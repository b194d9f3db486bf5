"""The VR classroom models: what the plugin registers."""

from zoo_core.registry import Entry, bundled, hookimpl

_SEG, _SCENE = "segmentation", "classification"
_OUTDOORS = "cameraman", "rocket"
_CAMVID, _SCENE15 = bundled(__file__, "classroom-seg-lite.camvid"), bundled(__file__, "classroom-scene-lite.scene15")


@hookimpl
def zoo_models() -> list[Entry]:
    recipes = f"{__name__}.recipes"
    return [
        Entry("classroom-seg", "Street scenes in 11 classes, clear or hazy", "", _SEG, _CAMVID, examples=_OUTDOORS),
        Entry("classroom-seg-lite", "The segmenter sized for a CPU", f"{recipes}:SEG_LITE", _SEG, _CAMVID),
        Entry("classroom-seg-lite.camvid", "classroom-seg-lite trained on CamVid", task=_SEG, weights=_CAMVID),
        Entry("classroom-seg-r50", "The segmenter on ResNet-50", f"{recipes}:SEG_R50", _SEG),
        Entry("classroom-scene", "15 indoor and outdoor scenes", "", _SCENE, _SCENE15, examples=_OUTDOORS),
        Entry("classroom-scene-lite", "The classifier sized for a CPU", f"{recipes}:SCENE_LITE", _SCENE, _SCENE15),
        Entry(
            "classroom-scene-lite.scene15", "classroom-scene-lite trained on Scene-15", task=_SCENE, weights=_SCENE15
        ),
        Entry("classroom-scene-r50", "The classifier on ResNet-50", f"{recipes}:SCENE_R50", _SCENE),
    ]


@hookimpl
def zoo_heads() -> list[Entry]:
    return [
        Entry("dehazing", "A decoder that distils a dehazing branch", f"{__name__}.dehazing:DehazingHead", _SEG),
        Entry("scene-transformer", "A Transformer over several scales", f"{__name__}.scene:SceneTransformer", _SCENE),
    ]


@hookimpl
def zoo_losses() -> list[Entry]:
    return [Entry("dehazing", "The pixel loss, and L1 to the clear picture", f"{__name__}.loss:DehazingLoss", _SEG)]


@hookimpl
def zoo_modifiers() -> list[Entry]:
    return [Entry("mpse", "Multi-pooling squeeze and excitation", f"{__name__}.excitation:MPSE")]


@hookimpl
def zoo_transforms() -> list[Entry]:
    return [Entry("haze", "Haze in training, with the clear picture as a target", f"{__name__}.haze:Haze")]


@hookimpl
def zoo_metrics() -> list[Entry]:
    return [Entry("psnr", "PSNR of the dehazed picture, and of its hazy input", f"{__name__}.haze:PSNR", _SEG)]
