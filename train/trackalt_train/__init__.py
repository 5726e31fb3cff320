"""Splits, physics fits, and the Keras models with their training."""

import os

# Read when TensorFlow and Keras are first imported. Their start-up notes would bury the progress lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ["KERAS_BACKEND"] = "tensorflow"
