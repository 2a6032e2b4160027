"""Spaces, and batches of environments."""
