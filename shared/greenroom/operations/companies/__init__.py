"""These operations manage a company's keys, secrets, settings, budget, webhooks and audit log."""
