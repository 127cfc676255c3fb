_BASE_: HSD-VGG16-512.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: resnet101.tv_in1k
      STRIDES: [8, 16, 32]
      EXTRA_BLOCKS: ["bottleneck 2048 stride=2, bottleneck 2048"]
