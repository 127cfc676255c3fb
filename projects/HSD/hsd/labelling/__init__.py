"""From bare pictures to a model-labelled data set, which a person may then correct."""

# With a sixth of OWLv2's patches it suits a CPU, and the limits in selection.py were set by its scores.
DEFAULT_TEACHER = "google/owlvit-base-patch32"
