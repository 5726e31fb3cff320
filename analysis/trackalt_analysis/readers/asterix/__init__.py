"""ASTERIX in files and network captures."""
