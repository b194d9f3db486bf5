# awf-yolov4-csp53 for PASCAL VOC on one GPU. The paper gives no training settings, and these have not been run.
task: detection
size: 416
backbone: cspdarknet53
modifiers: [{name: awf, scheme: C, shared: false}]
neck: [spp, cross-stage-pan]
head: yolo
loss: {name: yolo, box: siou}
postprocessor: nms
train: {epochs: 300, batch: 32, lr: 1e-3, warmup: 0.01, ema: 0.9995, zoom: [0.5, 1.6], colour: 0.4, mix: 0.7, cache_mb: 12000}
