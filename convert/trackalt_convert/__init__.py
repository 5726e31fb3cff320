"""From a training run to an int8 model file."""
