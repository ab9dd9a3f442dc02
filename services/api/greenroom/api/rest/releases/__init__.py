"""These routes gate and publish releases."""
