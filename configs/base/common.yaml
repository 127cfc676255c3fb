# Detectron2's own keys, as every config here needs them. HSD's keys default to the paper's HSD-VGG16-320.
VERSION: 2
SEED: 0
CUDNN_BENCHMARK: True
MODEL:
  META_ARCHITECTURE: HSDDetector
  BACKBONE:
    FREEZE_AT: 0
  RESNETS:  # with MODEL.BACKBONE.NAME build_resnet_backbone or build_resnet_fpn_backbone
    OUT_FEATURES: [res3, res4, res5]
    NORM: BN
    STRIDE_IN_1X1: False  # as in the ImageNet weights that it gets
  FPN:
    IN_FEATURES: [res3, res4, res5]
INPUT:
  FORMAT: BGR
  MIN_SIZE_TRAIN: [0]  # Detectron2's mappers and DefaultPredictor leave the pixels alone: the model resizes them once
  MIN_SIZE_TEST: 0
DATALOADER:
  FILTER_EMPTY_ANNOTATIONS: False
DATASETS:
  TRAIN: [coco_2017_train]
  TEST: [coco_2017_val]
SOLVER:
  IMS_PER_BATCH: 32
  MOMENTUM: 0.9
  WEIGHT_DECAY: 0.0005
  WEIGHT_DECAY_NORM: 0.0005
  WEIGHT_DECAY_BIAS: 0.0005
  AMP:
    AUTO: True
  CLIP_GRADIENTS:
    CLIP_TYPE: norm
    FULL_MODEL: True
