# zoo compare plugins/vr_classroom/comparison-scene.yaml --data SCENE15 --out runs/classroom-scene
data: ../../../shared/data/scene15
model: classroom-scene-lite
fraction: 0.2 # one of the paper's two training ratios
epochs: 8
seeds: 2
rows:
  - {name: the whole model}
  - {name: spatial-scale extraction, set: {head.global_enhancement: false}}
  - {name: base, set: {head.spatial_scale: false, head.global_enhancement: false}}
  - {name: a linear head, same_time: true, set: {head: linear}}
gains:
  - {name: "spatial-scale extraction, over the base", row: spatial-scale extraction, against: base, claim: "+0.015"}
  - {name: "global enhancement, added to it", row: the whole model, against: spatial-scale extraction, claim: "+0.007"}
  - {name: "the whole model, over a linear head", row: the whole model, against: a linear head, claim: not measured}
