# zoo compare plugins/aodnet/comparison.yaml --data PEOPLE_ART --out runs/aodnet
data: ../../../shared/data/peopleart
model: aodnet-lite
set: {size: 256, train.batch: 8}
epochs: 6
seeds: 2
metric: ap50
rows:
  - {name: AODNET}
  - {name: conv5 in the trunk, set: {head.conv5: trunk}}
  - {name: fixed anchors, set: {head.anchors: fixed}}
  - {name: k-means anchors, set: {head.anchors: k-means}}
  - {name: RoI pooling, set: {head.cropping: pool}}
  - {name: NMS, set: {postprocessor: nms}}
  - name: Faster R-CNN with FPN
    model: faster-rcnn-fpn
    same_time: true
    set: {backbone: "timm:tf_efficientnet_b0.ns_jft_in1k", backbone.symmetric_padding: true, train.freeze: 8}
gains:
  - {name: "conv5 as the head, over in the trunk", row: AODNET, against: conv5 in the trunk, claim: "+0.044"}
  - {name: "k-means anchors, over fixed ones", row: k-means anchors, against: fixed anchors, claim: some}
  - {name: "k-means++, over k-means", row: AODNET, against: k-means anchors, claim: "+0.020"}
  - {name: "RoI alignment, over pooling", row: AODNET, against: RoI pooling, claim: "+0.022"}
  - {name: "Soft-NMS, over NMS", row: AODNET, against: NMS, claim: "+0.016"}
  - {name: "AODNET, over Faster R-CNN with FPN", row: AODNET, against: Faster R-CNN with FPN, claim: "+0.065"}
