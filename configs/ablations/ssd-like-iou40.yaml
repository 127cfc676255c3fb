# HSD, table 3(b).
_BASE_: ssd-like.yaml
MODEL:
  HSD:
    BOX_IOU: [0.4]
    CLASS_IOU: [0.4]
