"""What an evaluation shows: its figures with their intervals, and the one verdict. Nothing here draws."""
