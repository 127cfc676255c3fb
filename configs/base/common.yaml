# Detectron2's own keys, as every config here needs them. HSD's keys default to the paper's HSD-VGG16-320.
VERSION: 2
SEED: 0
CUDNN_BENCHMARK: True
MODEL:
  META_ARCHITECTURE: HSDDetector
  PIXEL_MEAN: []  # empty: what the backbone's weights expect
  PIXEL_STD: []
  BACKBONE:
    FREEZE_AT: 0
  ANCHOR_GENERATOR:
    NAME: HSDAnchorGenerator
    SIZES: [[20], [45], [112], [256]]
    ASPECT_RATIOS: [[1.0, 0.5, 2.0]]
    OFFSET: 0.5
INPUT:
  FORMAT: BGR
  MIN_SIZE_TEST: 0  # DefaultPredictor leaves the pixels alone, and the model warps them once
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
    ENABLED: True  # only where the hardware computes 16-bit floats natively
  CLIP_GRADIENTS:
    CLIP_TYPE: full_model
TEST:
  DETECTIONS_PER_IMAGE: 200
