"""Draws CPU times as a bar chart. It has a background of its own, so that it reads on a light or a dark page."""

from benchmarks.race import CPU_LESS, GREENROOM

PANELS = {
    "W1": "2,000 tests of one turn",
    "W2": "500 tests of three turns",
    "W1x10": "20,000 tests of one turn",
    "W2x10": "5,000 tests of three turns",
}
WIDTH, LEFT, LONGEST, ROW = 720, 130, 510, 24
STYLE = """
text { font: 14px system-ui, sans-serif; fill: #1f2328 } .head { font-weight: 600 }
.paper { fill: #fff } .own { fill: #1a7f37 } .peer { fill: #59636e } .start { fill: #c2c9d1 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .paper { fill: #0d1117 } .own { fill: #3fb950 } .peer { fill: #a5aeb8 }
  .start { fill: #454c56 }
}"""


def _text(x, y, words, kind="plain"):
    return f'<text class="{kind}" x="{x:.0f}" y="{y + 13}">{words}</text>'


def _bar(x, y, width, kind):
    return f'<rect class="{kind}" x="{x:.1f}" y="{y}" width="{width:.1f}" height="16"/>'


def _row(y, setup, timing, scale):
    yield _text(16, y, setup)
    if setup == GREENROOM:
        yield _bar(LEFT, y, timing.cpu * scale, "own")
    else:
        yield _bar(LEFT, y, timing.cpu * scale, "start")
        yield _bar(LEFT, y, timing.parts[CPU_LESS] * scale, "peer")
    yield _text(LEFT + timing.cpu * scale + 8, y, f"{timing.cpu:.2f} s")


def chart(timings):
    title = "CPU seconds to a verdict. Shorter is better; each group has its own scale."
    shapes, y = [_text(16, 14, title, "head")], 42
    key = (16, "own", "Greenroom, storing every trial"), (290, "peer", "A peer's work"), (450, "start", "Its start-up")
    for x, kind, words in key:
        shapes += [_bar(x, y, 16, kind), _text(x + 22, y, words)]
    for work, words in PANELS.items():
        y += ROW + 14
        shapes.append(_text(16, y, f"{work}: {words}", "head"))
        scale = LONGEST / max(timing.cpu for timing in timings[work].values())
        for setup, timing in timings[work].items():
            y += ROW
            shapes += _row(y, setup, timing, scale)
    size = f'width="{WIDTH}" height="{y + 32}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {y + 32}" role="img">'
    paper = f'<rect class="paper" {size} rx="6"/>'
    return "\n".join([opening, f"<title>{title}</title>", f"<style>{STYLE}\n</style>", paper, *shapes, "</svg>\n"])
