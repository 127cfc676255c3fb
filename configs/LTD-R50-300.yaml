_BASE_: LTD-R101-300.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: resnet50.tv_in1k
