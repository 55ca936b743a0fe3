"""Settings, errors, versioned storage and transforms that every other package shares."""
