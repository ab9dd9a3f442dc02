"""The manual's pages, as Markdown is parsed."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def commands_under(page, heading):
    """The first shell block after that heading."""
    tokens = tokens_of(ROOT / page)
    start = next(n for n, t in enumerate(tokens) if t.type == "heading_open" and tokens[n + 1].content == heading)
    return next(token.content for token in tokens[start:] if token.type == "fence" and token.info == "sh")
