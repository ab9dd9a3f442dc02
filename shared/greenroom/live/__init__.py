"""The production World: where an agent's steps really happen."""
