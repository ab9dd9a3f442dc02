"""What a turn uses in production: the World that really carries out steps, secrets, and budgets."""
