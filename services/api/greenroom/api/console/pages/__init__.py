"""Each module here has a `page` that the console serves."""
