"""Pre-training that keeps a GPU busy with a small network: the pictures stay on it, and are augmented there."""
