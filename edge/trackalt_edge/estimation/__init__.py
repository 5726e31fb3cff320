"""The float half of the engine, compiled: tracks, physics, calibration, features and trust."""
