# zoo compare plugins/awf_yolov4/comparison.yaml --data PEOPLE_ART --out runs/awf-yolov4
data: ../../../shared/data/peopleart
model: awf-yolov4-lite
set: {size: 256, train.batch: 8}
epochs: 8
seeds: 2
metric: ap50
rows:
  - {name: AWF-YOLOv4}
  - {name: denoising, set: {transforms: wavelet-denoise}}
  - {name: no AWF, set: {modifiers.awf: false}}
  - {name: scheme A, set: {modifiers.awf.scheme: A}}
  - {name: scheme B, set: {modifiers.awf.scheme: B}}
  - {name: shared compression, set: {modifiers.awf.shared: true}}
  - {name: no skips, set: {neck.skips: false}}
  - {name: CIoU, set: {loss.box: ciou}}
  - {name: SSD, model: ssd, same_time: true, set: {backbone: "timm:mobilenetv3_large_100.ra_in1k"}}
gains:
  - {name: "AWF by scheme A, over none", row: scheme A, against: no AWF, claim: not measured}
  - {name: "AWF by scheme B, over none", row: scheme B, against: no AWF, claim: not measured}
  - {name: "AWF by scheme C, over none", row: AWF-YOLOv4, against: no AWF, claim: not measured}
  - {name: "scheme C, over A", row: AWF-YOLOv4, against: scheme A, claim: about +0.07}
  - {name: "scheme C, over B", row: AWF-YOLOv4, against: scheme B, claim: about +0.07}
  - {name: "independent compression, over shared", row: AWF-YOLOv4, against: shared compression, claim: some}
  - {name: cross-stage skips, row: AWF-YOLOv4, against: no skips, claim: not measured}
  - {name: "SIoU, over CIoU", row: AWF-YOLOv4, against: CIoU, claim: converges sooner}
  - {name: "denoising, on clear pictures", row: denoising, against: AWF-YOLOv4, claim: not measured}
  - {name: "denoising, under noise", row: denoising, against: AWF-YOLOv4, condition: noise, claim: not measured}
  - {name: "AWF-YOLOv4, over SSD", row: AWF-YOLOv4, against: SSD, claim: +0.035 to +0.115}
