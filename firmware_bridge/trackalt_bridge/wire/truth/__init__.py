"""What ADS-B receivers send, one message at a time."""
