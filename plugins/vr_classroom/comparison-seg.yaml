# zoo compare plugins/vr_classroom/comparison-seg.yaml --data CAMVID --out runs/classroom-seg
# Every row trains with haze, so that a gain under haze is the part's and not the augmentation's.
data: ../../../shared/data/camvid
model: classroom-seg-lite
epochs: 8
seeds: 2
rows:
  - {name: the whole model}
  - {name: base, set: {modifiers.mpse: false, head.dehazing: false}}
  - {name: shallow excitation, set: {modifiers.mpse.placement: shallow, head.dehazing: false}}
  - {name: deep excitation, set: {head.dehazing: false}}
  - {name: excitation everywhere, set: {modifiers.mpse.placement: all, head.dehazing: false}}
  - {name: dehazing, set: {head.distillation: false}}
  - {name: U-Net, model: unet, same_time: true, set: {backbone: "timm:mobilenetv3_large_100.ra_in1k", transforms: haze}}
gains:
  - {name: "shallow excitation, over the base", row: shallow excitation, against: base, claim: &variants "-0.007 to +0.005"}
  - {name: "the same, hazy", row: shallow excitation, against: base, condition: haze}
  - {name: "deep excitation, over the base", row: deep excitation, against: base, claim: *variants}
  - {name: "the same, hazy", row: deep excitation, against: base, condition: haze}
  - {name: "excitation everywhere, over the base", row: excitation everywhere, against: base, claim: *variants}
  - {name: "the same, hazy", row: excitation everywhere, against: base, condition: haze}
  - {name: "dehazing, added to deep excitation", row: dehazing, against: deep excitation, claim: "-0.001"}
  - {name: "the same, hazy", row: dehazing, against: deep excitation, condition: haze}
  - {name: "distillation, added to dehazing", row: the whole model, against: dehazing, claim: "+0.015"}
  - {name: "the same, hazy", row: the whole model, against: dehazing, condition: haze}
  - {name: "all three, over the base", row: the whole model, against: base, claim: "+0.019"}
  - {name: "the same, hazy", row: the whole model, against: base, condition: haze}
  - {name: "the whole model, over U-Net", row: the whole model, against: U-Net, claim: not measured}
  - {name: "the same, hazy", row: the whole model, against: U-Net, condition: haze}
