"""CSV lines, the default format."""
