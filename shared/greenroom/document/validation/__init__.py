"""Finding the configuration errors and warnings of a document without playing it."""
