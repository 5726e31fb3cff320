"""Serial ports, UDP, TCP and the standard streams, through which bytes move without waiting."""
