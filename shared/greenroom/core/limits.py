"""The stated limits. Past one, the refusal is quick and names it."""

MIB = 1024 * 1024

REQUEST_BYTES = 32 * MIB
NESTING = 64
VALUES = 3_000_000
"""In one body. Each takes far more memory than the two bytes that it can be written in."""
YAML_VALUES = 1_000_000
KEYS = 100_000
"""In one object."""
PATTERN_ITEMS = 2_000_000
"""In all of a body's distinct patterns, with their counted repeats written out."""
TESTS = 50_000
COLUMNS = 1_000
"""In a file of cases."""
SHEETS = 20
COMPARED_RUNS = 10
"""With the cases of datasets."""
EVALUATIONS = 1_000
FAULTS = 500
"""The most that one answer lists."""
TURNS = 200
REPEATS = 20
COMPARED_REPEATS = 200
SHARED_TESTS = 15_000
"""Tests and cases that one run plays on the live release too. With `TESTS`, they must fit a trial's key."""
TRIALS = 200_000
ANSWER_BYTES = 8 * MIB
TOOL_CALLS = 1_000
"""In one answer from a model."""
TRIAL_SECONDS = 30 * 60
PATIENCE_SECONDS = 150
"""How long a turn may spend, on top of its own time, waiting out a provider's errors."""
STORED_VALUE_CHARACTERS = 16_000
RESULT_DAYS = 90
DATASET_RESULT_DAYS = 5
