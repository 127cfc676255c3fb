_BASE_: SSD-VGG16-300.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: resnet101.tv_in1k
      EXTRA_NORM: True
