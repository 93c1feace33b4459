"""The manual's pages, and the examples in them."""

import re

from docs.generate import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
NOT_RUN = ("text", "yml")
"""Code blocks in these languages show what a command prints, and a CI service's settings."""


def page_name(page):
    """Return a name such as `guides/tagger`, since pages in two folders may share a file name."""
    return page.relative_to(CHECKOUT).with_suffix("").as_posix().removeprefix("docs/")


def blocks(page):
    """Return the language and the text of each example on a page, without its output blocks."""
    fenced = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    return [(language, text) for language, text in fenced if language not in NOT_RUN]
