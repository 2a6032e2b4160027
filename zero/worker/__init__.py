"""Collecting, evaluating, training, checkpoints and reports."""
