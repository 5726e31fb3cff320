"""`trackalt harness`: the acceptance test of a device."""
