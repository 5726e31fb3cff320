"""Recordings on the host: readers, matching, the simulator and scores."""
