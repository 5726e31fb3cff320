"""A live feed on disk, byte for byte."""
