"""Keys, atomic writes and provenance."""
