"""Builds datasets whose cases pass or fail as a test chooses, and agents that hold them."""

SAME = {"name": "same", "path": "$.body.text", "type": "string", "operator": "equals", "expected": "yes"}


def dataset(name, *words, **fields):
    """A case passes if its word is `yes`."""
    cases = [{"name": str(n), "variables": {"message": {"word": word}}} for n, word in enumerate(words)]
    return {"name": name, "evaluations": ["same"], "cases": cases, **fields}


def document(echo, *datasets, tests=(), **model):
    own = {"user_prompt": "{{ message.word }}", "evaluations": [SAME], "datasets": list(datasets)}
    return echo.agent(*tests, **model) | own
