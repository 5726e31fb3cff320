"""The formats that a line carries. They do no I/O: bytes in and records out, or the reverse."""
