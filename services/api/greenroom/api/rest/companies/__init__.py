"""These routes manage companies and what they own."""
