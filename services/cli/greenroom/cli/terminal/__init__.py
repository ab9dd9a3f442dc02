"""These modules print to the terminal. None of them calls the server."""
