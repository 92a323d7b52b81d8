"""Loading prompts, which are text files in a `prompts` directory next to the code that uses them."""

from collections.abc import Callable
from pathlib import Path


def create_prompt_loader(module_path: str) -> Callable[[str], str]:
    """Return a function that loads a prompt by name. `module_path` is the `__file__` of the calling module."""

    def load_prompt(name: str) -> str:
        path = Path(module_path).with_name("prompts") / f"{name}.txt"
        return path.read_text(encoding="utf-8").strip()

    return load_prompt
