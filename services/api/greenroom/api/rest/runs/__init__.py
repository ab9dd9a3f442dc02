"""These routes start and stop runs."""
