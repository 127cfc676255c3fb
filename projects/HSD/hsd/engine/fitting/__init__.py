"""The choices that a run makes from its data and its machine. Each is logged; the user's own settings win."""

from .backbone import fit_backbone
from .data import fit_to_data
from .schedule import fit_to_machine

__all__ = ["fit_backbone", "fit_to_data", "fit_to_machine"]
