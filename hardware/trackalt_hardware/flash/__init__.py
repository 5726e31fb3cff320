"""`trackalt flash`: a card that installs and starts trackalt by itself."""
