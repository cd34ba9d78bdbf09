"""What MkDocs adds to docs/: a home page from the README, the examples, and the docstrings."""

import ast
import logging
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))

_LINK_TO_EXAMPLE = re.compile(r"\.\./(examples/\w+)\.py\)")
_CODE = re.compile(r"`[^`\n]+`")
_OTHER_HOST = re.compile(r"<(?!a\b)\w+\b[^<>]*\b(?:src|href)=[\"']((?:https?:)?//[^\"']*)")
_DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
_SECTION = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^\S.*", re.MULTILINE)


def on_files(files, config):
    for name, page in ("README.md", "index.md"), ("CHANGELOG.md", "CHANGELOG.md"):
        text = (ROOT / name).read_text("utf-8")
        files.append(File.generated(config, page, content=text.replace("](docs/", "](")))
    files.append(File.generated(config, "LICENSE", abs_src_path=str(ROOT / "LICENSE")))
    for script in EXAMPLES:
        files.append(File.generated(config, f"examples/{script.stem}.md", content=_page(script)))


def on_page_markdown(markdown, **_):
    cards = "\n".join(map(_card, EXAMPLES))
    grid = f'<div class="grid cards" markdown>\n\n{cards}\n\n</div>'
    # GitHub needs a bar in a table's code escaped, but Python-Markdown would show the backslash.
    markdown = _CODE.sub(lambda code: code[0].replace(r"\|", "|"), markdown)
    return _LINK_TO_EXAMPLE.sub(r"\1.md)", markdown.replace("<!-- cards -->", grid))


def on_post_page(html, page, **_):
    """The manual must be readable with no network. A strict build fails on a warning."""
    for address in _OTHER_HOST.findall(html):
        logging.getLogger("mkdocs.hooks").warning("%s loads %s", page.file.src_uri, address)


class AsMarkdown(griffe.Extension):
    """Docstrings as they are written. Griffe's NumPy parser takes a first choice for a default."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            summary, *sections = _SECTION.split(obj.docstring.value)
            parts = [_DOCTEST.sub("```pycon\n\\g<0>\n```", summary)]
            for title, entries in zip(sections[::2], sections[1::2], strict=True):
                parts += [f"**{title}**", _ENTRY.sub(_bullet, entries)]
            obj.docstring.value = "\n\n".join(parts)


def _bullet(entry):
    names, _, kind = entry[0].partition(" : ")
    return f"- **`{names}`**" + (f" *{kind}*" if kind else "") + "  "  # Two spaces end a line.


def _page(script):
    description, code = _parts(script)
    figure = f"![The figure that it draws](../images/{script.stem}.png)"
    title = f"# {_title(script)}"
    back = "[All the examples](../gallery.md)"
    return "\n\n".join([title, description, figure, f"```python\n{code}\n```", back])


def _card(script):
    summary = _parts(script)[0].partition("\n")[0]
    link = f"[![](images/{script.stem}.png) **{_title(script)}**](examples/{script.stem}.md)"
    return f"-   {link}\n\n    {summary}\n"


def _title(script):
    return script.stem.replace("_", " ").capitalize()


def _parts(script):
    """The docstring, and the code below it."""
    source = script.read_text("utf-8")
    module = ast.parse(source)
    code = source.splitlines()[module.body[0].end_lineno :]
    return ast.get_docstring(module), "\n".join(code).strip()
