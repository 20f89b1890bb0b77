"""Loads the prompts, one Markdown file each. A prompt is fixed text: nothing is substituted into it."""

import hashlib
from functools import cache
from importlib.resources import files


@cache
def load_prompt(name: str) -> str:
    """Return the text of the prompt file `name`, which is given without its .md extension."""
    return files(__name__).joinpath(f"{name}.md").read_text(encoding="utf-8").strip()


@cache
def compute_digests() -> dict[str, str]:
    """Return a short SHA-256 digest of each prompt, by name. A run records them to identify its prompts."""
    names = sorted(file.name[:-3] for file in files(__name__).iterdir() if file.name.endswith(".md"))
    return {name: hashlib.sha256(load_prompt(name).encode()).hexdigest()[:12] for name in names}
