"""These routes serve production conversations."""
