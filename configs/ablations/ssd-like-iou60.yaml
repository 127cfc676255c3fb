# HSD, table 3(c).
_BASE_: ssd-like.yaml
MODEL:
  HSD:
    BOX_IOU: [0.6]
    CLASS_IOU: [0.6]
