"""The speed benchmark behind `make bench`."""
