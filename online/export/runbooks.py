"""The runbooks as a page, so that a notification can link to them."""

import re
from functools import cache
from importlib.resources import files

from markdown_it import MarkdownIt

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Runbooks</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 48rem; margin: 0 auto 70vh; padding: 1rem }
h2 { margin-top: 2.5rem }
td, th { text-align: left; vertical-align: top; padding: .2rem .6rem }
</style>
"""


@cache
def page() -> str:
    """An alert's section has its name in lower case as its id."""
    text = files(__package__).joinpath("runbooks.md").read_text("utf-8")
    body = MarkdownIt().enable("table").render(text)
    return _HEAD + re.sub(r"<h2>(\w+)", lambda found: f'<h2 id="{found[1].lower()}">{found[1]}', body)
