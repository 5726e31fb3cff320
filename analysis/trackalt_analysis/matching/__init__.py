"""Which flight of the truth each track update belongs to."""
