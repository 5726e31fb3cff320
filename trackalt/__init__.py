"""Learn a multiradar tracker's altitude error, and correct it."""
