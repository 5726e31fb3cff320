"""Serial ports, UDP and the standard streams, through which bytes move without waiting."""
