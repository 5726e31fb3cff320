"""Truth that stands apart from the rest."""
