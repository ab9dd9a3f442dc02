"""These routes manage the test library."""
