"""The examples of docs/integrations.md."""

import re

from harness import REPO

TEXT = (REPO / "docs/integrations.md").read_text()


def examples():
    """Every fenced block, as (section, language, code)."""
    for section in TEXT.split("\n## ")[1:]:
        for language, code in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
            yield section.partition("\n")[0], language, code


def example(section, language):
    return next(code for *key, code in examples() if key == [section, language])
