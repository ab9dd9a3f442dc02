"""What a caller can do, and who may: every door calls these."""
