"""The logs of ADS-B receivers, GNSS receivers and autopilots."""
