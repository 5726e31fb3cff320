"""What runs on the device: the model file, the engine and the service."""
