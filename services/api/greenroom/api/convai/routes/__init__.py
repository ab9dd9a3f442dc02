"""The routes under /v1/convai. Each module here has a `route` that the application serves."""
