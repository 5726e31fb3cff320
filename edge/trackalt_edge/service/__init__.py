"""`trackalt run`: the engine between its ports, unattended."""
