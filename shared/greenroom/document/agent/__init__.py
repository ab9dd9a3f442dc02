"""The part of a document that describes the agent: its model, tools and guardrails."""
