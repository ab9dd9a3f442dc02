"""Operations on a company: its keys, secrets, settings, budget, webhooks and audit log."""
