"""Good requests with one part spoiled. They get further into an operation than requests made from nothing."""

from urllib.parse import quote

TEXTS = [
    "\0",
    "a\nb",
    " ",
    "é💥",
    "x" * 300,
    "-1",
    "9" * 30,
    "1e999",
    "nan",
    "%",
    "{{",
    "²",
    "0001-01-01T00:00:00+23:00",
]
VALUES = [*TEXTS, "", "\ud800", None, True, 0, -1, 2**63, 10**30, 1e308, 0.5, [], {}, [None], [[]], {"\0": "\ud800"}]


def _spoiled(value, schema_fields, random):
    if not value or not isinstance(value, dict | list) or random.random() < 0.1:
        return random.choice(VALUES)
    if isinstance(value, list):
        at = random.randrange(len(value))
        return [*value[:at], _spoiled(value[at], [], random), *value[at + 1 :]]
    key = random.choice([*value, *schema_fields])
    return value | {key: _spoiled(value.get(key), [], random)}


def spoil(case, body_fields, random):
    operation = case.operation
    places = [("path", each.name) for each in operation.path_parameters]
    places += [("query", each.name) for each in operation.query]
    places += [("header", each.name) for each in operation.headers]
    places += [("body", None)] * (len(places) + 1) * bool(operation.body)
    place, name = random.choice(places or [("query", "unknown")])
    if place == "path":
        case.path_parameters[name] = quote(random.choice(TEXTS), safe="")
    elif place == "query":
        case.query[name] = random.choice(TEXTS)
    elif place == "header":
        case.headers[name] = random.choice([text for text in TEXTS if text.isascii() and text.isprintable()]).strip()
    else:
        case.body = _spoiled(case.body or dict.fromkeys(body_fields[:1]), body_fields, random)
    return case
