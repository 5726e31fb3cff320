"""Splits, physics fits, and the Keras models with their training."""
