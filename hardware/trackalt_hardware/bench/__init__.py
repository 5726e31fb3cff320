"""`trackalt bench`: how fast this machine answers."""
