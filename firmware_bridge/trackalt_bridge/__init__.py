"""The link to a radar's firmware: records, wire formats and ports."""
