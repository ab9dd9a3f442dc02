"""Measures Greenroom against its goals, beside its peers. `make bench` runs it; it needs Linux."""

import argparse
from functools import partial

from benchmarks import goals, reads
from benchmarks.other_work import OTHER_WORK, time_other
from benchmarks.race import RAW, SDK, Track

ROWS = {
    **{work: partial(goals.twice_as_fast, work=work) for work in ("W0", "W1", "W2")},
    "W3": goals.near_the_ideal,
    **{f"{work}x10": partial(goals.ten_times, small=work) for work in ("W1", "W2")},
    "litellm": goals.through_litellm,
    "in-flight": goals.in_flight,
    "reads": reads.with_a_million_trials,
    "idle": goals.idle,
    **{work: partial(time_other, work=work) for work in OTHER_WORK},
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; all by default")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="time Greenroom without its peers")
    options = parser.parse_args()
    with Track(options.repeat, () if options.alone else (RAW, SDK, "litellm")) as track:
        for name in options.rows or ROWS:
            for figure in ROWS[name](track):
                print(figure)
    for work, timings in track.timings.items():
        for setup, t in timings.items():
            print(work, setup, f"wall {t.wall:.3f} cpu {t.cpu:.3f}", {k: round(v, 3) for k, v in t.parts.items()})


main()
