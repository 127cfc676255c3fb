_BASE_: SSD-VGG16-300.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: mobilenetv1_100.ra4_e3600_r224_in1k
      EXTRA_NORM: True
