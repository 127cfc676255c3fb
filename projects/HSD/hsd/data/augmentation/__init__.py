"""From records to training samples."""
