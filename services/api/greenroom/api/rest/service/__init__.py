"""These routes belong to the service itself: its health, its contract and its functions."""
