"""Write commands.md from the help texts, so that each option is described in one place."""

import inspect
from collections import defaultdict
from pathlib import Path

from heedful.cli import app

PAGE = Path(__file__).with_name("commands.md")
HEAD = """# Commands

`heedful COMMAND --help` shows the same, with examples. `python docs/write_commands.py` writes this
page from those texts.
"""


def groups(command):
    """The rows of a command's options, by the title of their group. Its own have no title."""
    found = defaultdict(list)
    arguments = app[command].assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    for argument in arguments:
        if not argument.show:
            continue
        own, default = argument.parameter, argument.field_info.default
        names = ", ".join(f"`{name}`" for name in argument.names)
        meaning = " ".join((own.help or "").split())
        if choices := argument.get_choices():
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        if default and default is not inspect.Parameter.empty:
            meaning += f" Default: `{default}`."
        title = own.group[0].name.partition(" (")[0]
        title = "" if title in ("Arguments", "Parameters") else title
        meaning = meaning.replace("|", r"\|").replace("<", r"\<")
        found[title].append(f"| {names} | {meaning} |")
    return found


def table(rows):
    return "\n".join(["| Option | Meaning |", "| --- | --- |", *rows]) + "\n"


def page():
    parts, shared = [HEAD], {}
    for command in (name for name in app if not name.startswith("-")):
        found = groups(command)
        own, links = found.pop("", []), []
        for title, rows in found.items():
            title = next((known for known in shared if shared[known] == rows), title)
            common = shared.setdefault(title, rows)
            own += [row for row in rows if row not in common]
            links.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
        summary = app[command].help.partition("\n")[0]
        also = f" Shared options: {', '.join(links)}." if links else ""
        parts += [f"## {command}\n", f"{summary}{also}\n", table(own)]
    parts.append("## Shared options\n")
    for title, rows in shared.items():
        parts += [f"### {title}\n", table(rows)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
