# zoo compare plugins/densenet3d/comparison.yaml --data DAVIS --out runs/densenet3d
data: ../../../shared/data/davis
model: densenet3d-lite
set: {size: 224, train.frames: 3} # three frames, so that every slice of a 3D kernel sees a frame of its own
epochs: 2
seeds: 2
rows:
  - {name: 3D DenseNet}
  - {name: no rendering, set: {backbone.rendered: false}}
  - {name: one frame, set: {backbone.frames: 1}}
  - {name: "one frame, no rendering", set: {backbone.frames: 1, backbone.rendered: false}}
  - {name: 3D U-Net, model: unet3d, same_time: true}
gains:
  - {name: "three frames, over one", row: 3D DenseNet, against: one frame, claim: not measured}
  - {name: "the same, without the rendering", row: no rendering, against: "one frame, no rendering"}
  - {name: the rendered input, row: 3D DenseNet, against: no rendering, claim: IoU up by 9% to 58%}
  - {name: "the same, with one frame", row: one frame, against: "one frame, no rendering"}
  - {name: "both, in fast motion", row: 3D DenseNet, against: "one frame, no rendering", condition: fast_motion}
  - {name: "both, in clutter", row: 3D DenseNet, against: "one frame, no rendering", condition: clutter}
  - {name: "3D DenseNet, over 3D U-Net", row: 3D DenseNet, against: 3D U-Net, claim: accuracy +0.046}
