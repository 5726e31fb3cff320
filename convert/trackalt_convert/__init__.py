"""From a training run to an int8 model file."""

import trackalt_train  # noqa: F401  (it sets TensorFlow's environment, which must come before the first import)
