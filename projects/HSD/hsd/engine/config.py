"""The config keys that HSD adds to Detectron2's. The model's defaults are the paper's HSD-VGG16-320."""

from __future__ import annotations

from detectron2.config import CfgNode

from ..hardware import choose_device


def add_hsd_config(cfg: CfgNode) -> None:
    """Add HSD's keys to a Detectron2 config, and point `MODEL.DEVICE` at this machine's best device."""
    cfg.MODEL.DEVICE = str(choose_device())

    hsd = cfg.MODEL.HSD = CfgNode()
    hsd.NUM_CLASSES = 80  # without background; training sets it from the data
    hsd.CLASS_NAMES = []  # training sets them from the data
    hsd.FIT_TO_DATA = False  # from the training set, choose input size, anchors, turns and how the backbone learns
    hsd.LATERAL = "3x3 256"  # the block that makes F1 from each level; "" for none, as in SSD
    hsd.PYRAMID = False  # add to each level of F1 the one above it, as FPN does
    hsd.LOSS = "multibox"  # the papers'; or "aligned", which reads neither BOX_IOU, CLASS_IOU nor CLASSIFY_REGRESSED
    hsd.NUM_STAGES = 2  # the next three lists have an entry for each stage
    hsd.BOX_WEIGHTS = [[10.0, 10.0, 5.0, 5.0], [20.0, 20.0, 10.0, 10.0]]  # scales of dx, dy, dw, dh
    hsd.BOX_IOU = [0.5, 0.5]  # the least IoU at which a reference box learns to regress
    hsd.CLASS_IOU = [0.6, 0.7]  # the least IoU of a positive for classification
    hsd.CLASSIFY_REGRESSED = True  # label the regressed box (ROC), not the reference box (SSD)
    hsd.OFFSET_CONVS = 2  # 1x1 convolutions from deltas to sampling offsets; 0 for plain predictors
    hsd.OFFSET_SPAN = 0.0  # two offset convolutions start as a grid over this share of the box; 0 starts them at zero
    hsd.BOX_NOISE = 0.0  # in training, disturbs the boxes between stages by up to this share of their size
    hsd.BACKBONE_DROPOUT = 0.0  # of the channels of the backbone's maps
    hsd.NEGATIVES_PER_POSITIVE = 3  # hard-negative mining
    hsd.REJECT_THRESHOLD = 0.01  # a box with at most this object probability goes no further
    hsd.RELEASE_SAMPLING = False  # deformable convolutions as in the authors' release
    hsd.DEFORM_BACKEND = "auto"  # Detectron2's kernel on CUDA; "weight_first" for plain PyTorch everywhere
    hsd.SCORE_THRESH_TEST = 0.01  # the least score of a detection
    hsd.NMS_THRESH_TEST = 0.45  # the IoU above which a weaker box of the same class is dropped
    hsd.VOTE_THRESH_TEST = 1.0  # boxes above this IoU with a detection refine it; 1 for none
    hsd.SCORE_VOTERS_TEST = 1  # a detection's score is the mean of this many of those boxes' scores; 1 for its own

    trunk = hsd.TRUNK = CfgNode()
    trunk.NAME = "vgg16.tv_in1k"  # any timm model that gives feature maps
    trunk.PRETRAINED = True  # start from its ImageNet weights when MODEL.WEIGHTS is empty
    trunk.STRIDES = [8, 16]  # the maps that become levels; below 32, later stages are dilated instead of strided
    trunk.EXTRA_BLOCKS = [  # each makes one further level
        "3x3 256 stride=2, 3x3 256 dilation=2, 3x3 256",
        "3x3 64 stride=2, 3x3 64 dilation=2, 3x3 256",
    ]
    trunk.EXTRA_NORM = True  # batch norm in the extra blocks
    trunk.FC6_DILATION = 3  # VGG16 only
    trunk.FC7_NORM = False  # VGG16 only: batch norm on fc7
    trunk.L2_NORM = False  # VGG16 only: L2 normalisation of conv4_3

    ltd = hsd.LTD = CfgNode()
    ltd.REACH = 0  # how many higher levels each level hears from, up to 3; 0 leaves the module out
    ltd.CHANNELS = 128  # added to a level for each of them
    ltd.VARIANT = "a"  # after the deconvolutions: "a" a convolution then sums, "b" convolutions, "c" sums
    ltd.NORM = True  # batch norm in the module

    fe = hsd.FE = CfgNode()
    fe.BEFORE_STAGE = 2  # the stage that reads its output; 0 leaves the module out
    fe.BRANCHES = ["1x1 128, attention", "3x3 128", "1x1 128, 3x3 128 dilation=3"]  # blocks that run side by side
    fe.JOIN_NEXT_LEVEL = False  # also read the next level, upsampled
    fe.ON_TOP_LEVEL = True  # otherwise the top level gets one 3x3 convolution
    fe.DROPOUT = 0.0  # of channels, before the branches are fused

    cfg.MODEL.ANCHOR_GENERATOR.STEPS = []  # pixels between anchors, by level; empty for the levels' strides
    cfg.MODEL.ANCHOR_GENERATOR.CAP = True  # no anchor is wider or taller than the input

    cfg.INPUT.SIZE = [320, 320]  # the height and width that every image is resized to
    cfg.INPUT.KEEP_ASPECT = False  # keep a picture's shape and pad it to SIZE, where the papers stretch it
    cfg.INPUT.ANTIALIAS = False  # shrink a larger picture to twice SIZE first, much as training does
    cfg.INPUT.TILE = 0  # cut pictures into tiles of this many pixels, each resized to SIZE; 0 for none
    cfg.INPUT.AUGMENTATION = "ssd"  # "ssd", "jitter" or "none"
    cfg.INPUT.ZOOM = [0.8, 1.25]  # the range of "jitter"
    cfg.INPUT.MOSAIC_AFTER = -1  # after this many epochs, three samples in four are mosaics; -1 for never
    cfg.INPUT.MOSAIC_TURNS = False  # turn the parts of a mosaic by right angles
    cfg.INPUT.END_UNWARPED = False  # the last 5% of a run neither zooms nor shifts

    cfg.DATASETS.FOLDER = ""  # what --data sets; it replaces DATASETS.TRAIN and DATASETS.TEST
    cfg.DATALOADER.CACHE_GB = 2.0  # memory for decoded training images, in each training process

    solver = cfg.SOLVER
    solver.OPTIMIZER = "SGD"  # or "AdamW"
    solver.MINUTES = 0.0  # what --minutes sets: the training time that the schedule is fitted into
    solver.BASE_LR_BATCH = 32  # the batch size that BASE_LR is meant for
    solver.AVERAGE_WEIGHTS = 0.0  # the decay of a moving average of the weights, which is what is saved; 0 for none
    solver.FREEZE_NORM = False  # keep every batch norm's statistics fixed
    solver.FREEZE_BACKBONE_NORM = False  # the same, in the backbone alone
    solver.BACKBONE_LR_FACTOR = 1.0  # the backbone's share of the learning rate
    solver.CHECKPOINT_MINUTES = 5.0  # the longest time between checkpoints, beside CHECKPOINT_PERIOD
    solver.CHECKPOINTS_KEPT = 2  # older ones are deleted

    cfg.TEST.PRECISION = "auto"  # or "float32", or "half" for 16 bits on a GPU too
