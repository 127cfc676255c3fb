"""The settings of a run. Those of the model and of the augmentation are declared beside the code that takes them."""

from __future__ import annotations

from ... import PRECISIONS
from ...data.augmentation.recipes import Augmentation
from ...modeling import Architecture
from ...ops.deform_conv import BACKENDS
from ...settings import TEXTS, Setting, at_least, declarations, one_of

# In place of a default: the key is one of Detectron2's, and keeps its default. Its meaning tells what HSD adds.
THEIRS = ...

RUN_SETTINGS = [
    Setting("MODEL.DEVICE", THEIRS, "by default a GPU if there is one, else the CPU"),
    Setting("MODEL.BACKBONE.FREEZE_AT", THEIRS, "for any backbone: layers up to the stride 2^n are fixed", at_least(0)),
    Setting(
        "MODEL.HSD.DEFORM_BACKEND",
        "auto",
        "`weight_first`, in plain PyTorch, which `auto` takes as the faster on CPUs and GPUs; or `detectron2`'s kernel",
        one_of(BACKENDS),
    ),
    Setting("INPUT.FORMAT", THEIRS, "only `BGR`", one_of(["BGR"])),
    Setting("DATASETS.FOLDER", "", "what `--data` sets; it takes the place of DATASETS.TRAIN and DATASETS.TEST"),
    Setting("DATASETS.MORE_FOLDERS", [], "what each further `--data` adds", TEXTS),
    Setting("DATASETS.RENAME", [], "what `--rename` sets, as in `['kitten=cat']`", TEXTS),
    Setting("DATASETS.LEAVE_OUT", [], "what `--leave-out` sets", TEXTS),
    Setting("DATASETS.KEEP_CLASSES", False, "what `--keep-classes` sets"),
    Setting("DATALOADER.CACHE_GB", 2.0, "memory for decoded pictures, in each training process", at_least(0)),
    Setting("DATALOADER.SAMPLER_TRAIN", THEIRS, "`TrainingSampler` or `RepeatFactorTrainingSampler`"),
    Setting("DATALOADER.FILTER_EMPTY_ANNOTATIONS", THEIRS, "the shipped configs keep pictures without objects"),
    Setting("SOLVER.OPTIMIZER", "SGD", "or `AdamW`"),
    Setting("SOLVER.MINUTES", 0.0, "what `--minutes` sets", at_least(0)),
    Setting("SOLVER.MAX_ITER", THEIRS, "0 leaves the length to `--minutes`, or to the size of the data", at_least(0)),
    Setting("SOLVER.IMS_PER_BATCH", THEIRS, "", at_least(1)),
    Setting("SOLVER.BASE_LR", THEIRS, "", at_least(0)),
    Setting("SOLVER.BASE_LR_BATCH", 32, "the batch that a shipped BASE_LR is meant for", at_least(1)),
    Setting("SOLVER.BACKBONE_LR_FACTOR", 1.0, "the backbone's share of the learning rate", at_least(0)),
    Setting(
        "SOLVER.CLASSIFIER_LR_FACTOR",
        1.0,
        "the same for the class vectors, or without those for the last classifiers",
        at_least(0),
    ),
    Setting("SOLVER.STEPS", THEIRS, "an entry below 1 is a share of the run"),
    Setting("SOLVER.LR_SCHEDULER_NAME", THEIRS, "`WarmupMultiStepLR`, `WarmupCosineLR`, or `WarmupLinearLR`"),
    Setting("SOLVER.LINEAR_DECAY", False, "the rate falls in a straight line, unless you name a scheduler"),
    Setting("SOLVER.WARMUP_METHOD", THEIRS, "", one_of(["linear", "constant"])),
    Setting("SOLVER.CLIP_GRADIENTS.CLIP_TYPE", THEIRS, "also `full_model`", one_of(["full_model", "norm", "value"])),
    Setting("SOLVER.CLIP_GRADIENTS.FULL_MODEL", False, "clip all gradients as one vector, unless you name a type"),
    Setting("SOLVER.AMP.ENABLED", THEIRS, "only where the hardware has 16-bit arithmetic, CPUs included"),
    Setting("SOLVER.AMP.AUTO", False, "the same, unless you set AMP.ENABLED; `DefaultTrainer` would insist on a GPU"),
    Setting("SOLVER.FREEZE_NORM", False, "keep the statistics of every batch norm fixed"),
    Setting("SOLVER.FREEZE_BACKBONE_NORM", False, "the same, in the backbone alone"),
    Setting("SOLVER.CHECKPOINT_MINUTES", 5.0, "the longest time between checkpoints, beside CHECKPOINT_PERIOD"),
    Setting("SOLVER.CHECKPOINTS_KEPT", 2, "older ones are deleted", at_least(1)),
    Setting("TEST.EVAL_PERIOD", THEIRS, "0 chooses the times; -1 validates only at the end"),
    Setting("TEST.PRECISION", "auto", "or `float32`, or `half` for 16 bits on a GPU too", one_of(PRECISIONS)),
    *(
        Setting(key, THEIRS, "")
        for key in (
            *("VERSION", "SEED", "OUTPUT_DIR", "CUDNN_BENCHMARK", "MODEL.META_ARCHITECTURE", "MODEL.WEIGHTS"),
            *("DATASETS.TRAIN", "DATASETS.TEST", "TEST.EXPECTED_RESULTS"),
            *("DATALOADER.NUM_WORKERS", "DATALOADER.REPEAT_THRESHOLD", "DATALOADER.ASPECT_RATIO_GROUPING"),
            *("SOLVER.MOMENTUM", "SOLVER.NESTEROV", "SOLVER.BIAS_LR_FACTOR", "SOLVER.REFERENCE_WORLD_SIZE"),
            *("SOLVER.WEIGHT_DECAY", "SOLVER.WEIGHT_DECAY_NORM", "SOLVER.WEIGHT_DECAY_BIAS"),
            *("SOLVER.GAMMA", "SOLVER.BASE_LR_END", "SOLVER.WARMUP_FACTOR", "SOLVER.WARMUP_ITERS"),
            *(f"SOLVER.CLIP_GRADIENTS.{name}" for name in ("ENABLED", "CLIP_VALUE", "NORM_TYPE")),
            "SOLVER.CHECKPOINT_PERIOD",
        )
    ),
]
SETTINGS = [*declarations(Architecture), *declarations(Augmentation), *RUN_SETTINGS]

# Upstream Detectron2 has gained these since the release that conda-forge builds. With them, either reads the other's.
UPSTREAM_DEFAULTS = {
    "DATALOADER.REPEAT_SQRT": True,
    "FLOAT32_PRECISION": "",
    "MODEL.ROI_BOX_HEAD.FED_LOSS_FREQ_WEIGHT_POWER": 0.5,
    "MODEL.ROI_BOX_HEAD.FED_LOSS_NUM_CLASSES": 50,
    "MODEL.ROI_BOX_HEAD.USE_FED_LOSS": False,
    "MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE": False,
    "SOLVER.BASE_LR_END": 0.0,
    "SOLVER.NUM_DECAYS": 3,
    "SOLVER.RESCALE_INTERVAL": False,
}
