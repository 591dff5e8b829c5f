"""Writes docs/reference.md from the code: python scripts/manual.py. It is also the hook of `mkdocs build`."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
SETTINGS = """## Settings for the file

A `--config` file takes every option above, and these rarer settings. Each also works as a flag:
`samples = 8` is `--samples 8`, and `grade = false` is `--no-grade`.

| Key | Commands | Meaning |
|---|---|---|"""


def settings_table() -> str:
    """Each setting that --help leaves out, once, with the commands that have it."""
    from audit.cli import default_text
    from audit.cli.commands import COMMANDS

    commands = defaultdict(list)
    for command in COMMANDS:
        for option in command.hidden:
            default = default_text(option.default)
            meaning = option.help + (f" Default: {default}." if default else "")
            commands[option.name.replace("_", "-"), meaning].append(command.function.__name__)
    rows = (f"| `{key}` | {', '.join(names)} | {meaning} |" for (key, meaning), names in sorted(commands.items()))
    return "\n".join([SETTINGS, *rows])


def reference() -> str:
    import audit
    from audit.cli import app

    usage = re.sub(r" -m \w+ ", " ", app.generate_docs())  # cyclopts shows how this very process was started.
    commands = usage.partition("\n## unlearn-audit ")
    text = (
        "# Reference\n\nMade from the code by `python scripts/manual.py`. An option shown with ... may be repeated.\n"
    )
    text += "".join(commands[1:]).replace(" *[default: ]*", "").rstrip()
    text = re.sub(r"\nAn option shown with ... may be given.*\n?", "", text) + f"\n\n{settings_table()}\n\n## Python\n"
    for name in audit.__all__:
        exported = getattr(audit, name)
        is_error = inspect.isclass(exported) and issubclass(exported, Exception)
        parameters = [] if is_error else inspect.signature(exported).parameters.values()
        names = ", ".join(
            "**" * (part.kind is part.VAR_KEYWORD) + part.name for part in parameters if part.name[0] != "_"
        )
        about = re.sub(
            r"(?s)^\w+\(.*", "", inspect.getdoc(exported) or ""
        )  # A dataclass without one gets its signature.
        text += "\n\n".join(filter(None, [f"\n### audit.{name}", names and f"`{name}({names})`", about])) + "\n"
    return text


def on_files(files, config):
    """The study is a finished site, so its Markdown is copied as it is."""
    for file in files:
        if file.src_uri.startswith("study/"):
            file.is_documentation_page = lambda: False
            file.dest_uri = file.url = file.src_uri
    return files


if __name__ == "__main__":
    REFERENCE.write_text(reference())
