"""Labelled images: one reader a format, one record type, and the checks that every data set passes."""

from .checks.problems import small_box_problems, summarize_problems
from .checks.renaming import ClassChanges
from .loading import load_dataset, load_named, load_split
from .pictures.images import IMAGE_SUFFIXES, read_image
from .records import Dataset, Problem, Record

__all__ = [
    "IMAGE_SUFFIXES",
    "ClassChanges",
    "Dataset",
    "Problem",
    "Record",
    "load_dataset",
    "load_named",
    "load_split",
    "read_image",
    "small_box_problems",
    "summarize_problems",
]
