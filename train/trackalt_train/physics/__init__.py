"""Fitting the physics stage, and making more flights with it."""
