"""These routes edit agents."""
