"""Networks on convolutional feature maps (section 3.2): conv1-conv4 see the picture, and conv5 sees each region."""

from typing import Literal

from zoo_core.parts.anchors import Clustering
from zoo_core.parts.contracts import Backbone, Misfit, Specs
from zoo_core.parts.heads.two_stage import Small, TwoStageHead
from zoo_core.parts.roi import Cropping
from zoo_core.registry.options import Fraction, Width

_TRUNK_STRIDE = 16


class NoCs(TwoStageHead):
    """`conv5=trunk` is the paper's plain variant: every stage sees the picture, and two layers each region."""

    def __init__(
        self,
        inputs: Specs,
        classes: int,
        backbone: Backbone | None,
        *,
        conv5: Literal["head", "trunk"] = "head",
        proposals: Width = 300,
        objectness: Fraction = 0.005,
        anchors: Clustering = "k-means++",
        cropping: Cropping = "align-max",
        crop_size: Small = 14,
        rpn_width: Width = 512,
        rpn_depth: Small = 1,
        separable: bool = False,
    ) -> None:
        if conv5 == "trunk":
            stride, tail, crop_size = inputs[-1].stride, None, (crop_size + 1) // 2
        elif backbone is None:
            raise Misfit("conv5 must follow the backbone's own maps; use --set neck=none or --set head.conv5=trunk")
        else:
            stride, (tail, _) = _TRUNK_STRIDE, backbone.split(_TRUNK_STRIDE)
        super().__init__(
            inputs,
            classes,
            tail,
            stride=stride,
            proposals=proposals,
            objectness=objectness,
            anchors=anchors,
            cropping=cropping,
            crop_size=crop_size,
            rpn_width=rpn_width,
            rpn_depth=rpn_depth,
            separable=separable,
        )
