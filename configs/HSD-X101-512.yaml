_BASE_: HSD-R101-512.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: resnext101_32x4d.gluon_in1k
