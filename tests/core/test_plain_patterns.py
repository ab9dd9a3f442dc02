import json
import random
import subprocess
import sys

import pytest
import regex

from greenroom.core.patterns import check, compiled
from greenroom.core.plain_patterns import is_plain

PIECES = [
    *"ab0z9ßİ\u017fﬁç\u0301😀\ud800\0\n #-&~:,.|^$?*+()[]{}\\",
    *[
        r"\d",
        r"\D",
        r"\w",
        r"\W",
        r"\s",
        r"\S",
        r"\b",
        r"\B",
        r"\n",
        r"\1",
        r"\p",
        r"\x",
        r"\.",
        r"\-",
        r"\]",
        r"\\",
        r"\(",
        r"[^",
        r"a-z",
        r"z-a",
        r"0-9",
        r"(?:",
        r"(?i)",
        r"(?x)",
        r"(?",
        r"{2}",
        r"{0}",
        r"{2,1}",
        r"{e}",
    ],
    *[
        r"[a-z]",
        r"[^a]",
        r"[^\s]",
        r"[\s\d]",
        r"[^\w]",
        r"[\w.]",
        r"[ß]",
        r"[:alpha:]",
        r"(a|b)",
        r"(|)",
        r"(^)",
        r"(\b)",
        r"(?:\s|ß)",
        r"|",
        r"|",
        r"a",
        r"b",
    ],
]


def patterns(count, seed=0):
    draw = random.Random(seed)
    for _ in range(count):
        yield draw.choice(["", "(?i)"]) + "".join(draw.choices(PIECES, k=draw.randint(1, 6)))


def test_every_plain_pattern_compiles():
    plain = set(filter(is_plain, patterns(20_000)))
    assert len(plain) > 2000
    for pattern in plain:
        compiled(pattern)


@pytest.mark.parametrize("pattern", ["refund", r"(?i)\b(sorry|desculpe)\b", r"[A-Z]{3}-\d+", r"^R\$ ?12\.50$"])
def test_everyday_patterns_are_plain(pattern):
    assert is_plain(pattern)


@pytest.mark.parametrize("pattern", ["(a", "a)", "[a", "[]", "[z-a]", "a**", "*a", "a|+", "a\\", r"\1", "a{2,1}"])
def test_a_pattern_that_does_not_compile_is_refused(pattern):
    with pytest.raises(ValueError, match="does not compile"):
        check(pattern)


def test_the_engine_keeps_no_text_of_the_patterns_it_compiled():
    compiled("seen only once")
    assert (str, "seen only once") not in regex._main._locale_sensitive


PROGRAMS = """
import json, sys, regex
for pattern in json.load(sys.stdin):
    try:
        built = regex.compile(pattern)
        code = sorted(built._pickled_data[2])  # The members of a set come in no fixed order.
        print(ascii((built.flags, code, [each.span() for each in built.finditer("aB ß SS İi 09z-a Çé.#,")])))
    except Exception as error:
        print(ascii(error))
"""


def test_the_engine_compiles_the_same_programs_with_its_flags_unwrapped():
    flags = ["", "(?s)", "(?m)", "(?a)", "(?V1)", "(?fi)", "(?r)", "(?w)", "(?-i:ß)", "(?a:é)", "(?<=ç)"]
    given = json.dumps([flags[n % len(flags)] + pattern for n, pattern in enumerate(patterns(3000))])
    untouched, ours = (
        subprocess.check_output([sys.executable, "-c", first + PROGRAMS], input=given, text=True)
        for first in ("", "import greenroom.core.patterns")
    )
    assert ours.splitlines() == untouched.splitlines()
    assert sum(line.startswith("(") for line in ours.splitlines()) > 1000
