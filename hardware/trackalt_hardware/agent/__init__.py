"""The program that keeps a device's releases. It runs there as a zipapp, on the standard library alone."""
