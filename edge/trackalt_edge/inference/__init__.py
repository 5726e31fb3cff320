"""The int8 half of the engine: the two networks, and the answers made from them."""
