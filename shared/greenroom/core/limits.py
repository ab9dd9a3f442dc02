"""The stated limits. Past one, the refusal is quick and names it."""

MIB = 1024 * 1024

REQUEST_BYTES = 32 * MIB
NESTING = 64
TESTS = 50_000
FAULTS = 500
"""The most that one answer lists."""
TURNS = 200
REPEATS = 20
TRIALS = 200_000
ANSWER_BYTES = 8 * MIB
TRIAL_SECONDS = 30 * 60
PATIENCE_SECONDS = 150
"""How long a turn may spend, on top of its own time, waiting out a provider's errors."""
STORED_VALUE_CHARACTERS = 16_000
