# The LTD paper's recipe for the VOC 2012 server. Its test split has no labels, so some training images validate.
DATASETS:
  TRAIN: [voc_2007_trainval, voc_2007_test, voc_2012_trainval]
  TEST: []
SOLVER:
  MAX_ITER: 240000
  STEPS: [160000, 200000]
