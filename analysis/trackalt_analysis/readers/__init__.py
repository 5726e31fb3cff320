"""Users' files of any format, as tracks, truth and radar positions."""
