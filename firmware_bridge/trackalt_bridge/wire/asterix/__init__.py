"""ASTERIX: CAT062 tracks and CAT021 truth."""
