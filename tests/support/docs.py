import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def code_block(page, language, containing=""):
    """The one fenced block of a page under docs/ that is in this language and holds this text."""
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    (block,) = [block for block in blocks if containing in block]
    return block
