"""The soak test: a real `trackalt run` under a long, seeded stream of faults. `make soak` runs it."""
