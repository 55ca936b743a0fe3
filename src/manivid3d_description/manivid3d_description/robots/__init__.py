"""Our own descriptions of real robots."""
