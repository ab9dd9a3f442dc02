"""The REST routes. Each module here is one noun, and has a `route` that the application serves."""
