"""The README and the pages under docs/, taken apart into their commands, examples and links."""

import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
_PROGRAMS = ("forelight", "python", "pytest", "make", "kubectl", "curl", "export")


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.stem
        self._blocks = MarkdownIt().enable("table").parse(path.read_text())
        self._spans = [span for block in self._blocks for span in block.children or ()]

    def __repr__(self):
        return self.name

    def examples(self, language):
        return [block.content for block in self._blocks if block.type == "fence" and block.info == language]

    def commands(self):
        """The lines that a reader would paste into a shell, without prompts and comments."""
        lines = []
        for block in self._blocks:
            if block.type == "code_block":
                lines += [line for line in block.content.splitlines() if line.startswith(_PROGRAMS)]
            elif block.type == "fence" and block.info == "sh":
                lines += block.content.splitlines()
            elif block.type == "fence" and block.info == "console":
                lines += re.findall(r"^[$#] (.*)", block.content, re.MULTILINE)
        return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]

    def mentions(self):
        """Commands in running text. They may have placeholders, and leave arguments out."""
        spans = [span.content for span in self._spans if span.type == "code_inline"]
        return [span for span in spans if " " in span and span.split()[0] in _PROGRAMS]

    def links(self):
        return [span.attrs.get("href") or span.attrs["src"] for span in self._spans if span.attrs]

    def anchors(self):
        titles = [self._blocks[n + 1].content for n, block in enumerate(self._blocks) if block.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def calls(line):
    """The words of each program in a shell line, without redirections and variables set for it."""
    for part in re.split(r'&&|\s\|\s|"?\$\(|\)"?', re.sub(r"\s>\s\S+", "", line)):
        if words := shlex.split(re.sub(r"^\s*([A-Z_]+=\S+\s+)+", "", part)):
            yield words


PAGES = [Page(path) for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))]
