"""The choices that a run makes from its data and its machine. Each is logged; the user's own settings win."""

from .data import fit_to_data
from .pictures import fit_to_pictures
from .schedule import fit_to_machine

__all__ = ["fit_to_data", "fit_to_machine", "fit_to_pictures"]
