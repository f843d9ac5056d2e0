"""Writes the page of flags from their declarations, to the named file: `make reference`."""

import argparse
import sys
from pathlib import Path

from srmtds_parallel import registry
from srmtds_parallel.cli.arguments import COMMANDS, parser_of
from srmtds_parallel.learners.hyperparameters import USED_BY_ALL
from srmtds_parallel.service.settings import SERVICE_DECLARATIONS
from srmtds_parallel.settings import DECLARATIONS
from srmtds_parallel.support.declarations import LEARNER

OPENING = """\
<!-- Written by `make reference`. Change the declarations, and not this file. -->
# Commands and settings

`srmtds [COMMAND] [FLAGS] DATA`. Without a command it is `run`. `python run.py` is the same program
with `srmtds` as its default learner. Defaults are in brackets.

A [setting](#settings) is a flag, a key of a `--config` file in TOML, and with underscores an
argument in [Python](python.md). Flags win over the file, of which
[`configs/`](../../configs) has examples.

Results go to standard output. Progress, warnings and logs go to standard error. The exit code is 0
when done, 2 for bad usage or input, 1 if the run failed, and 130 or 143 after SIGINT or SIGTERM.

| Variable | Does |
|---|---|
| `SRMTDS_TOKEN` | The [service's](service.md#security) secret |
| `TMPDIR` | Where held-out, shuffled and waiting rows are kept during a run |
| `XDG_CACHE_HOME` | Where [compiled code](platforms.md#the-first-run) is kept |
"""


def table(header, rows):
    def line(cells):
        escaped = (cell.replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def spelling(action):
    """The same in every version of Python, unlike that of argparse."""
    value = action.metavar or "|".join(action.choices or ())
    return f"`{' '.join(filter(None, [', '.join(action.option_strings), value]))}`"


def sentence(text):
    is_name = text.startswith(("rdt", "librdkafka", "table1"))
    return text if is_name else text[0].upper() + text[1:]


def actions_of(command):
    """Its own arguments, and its settings by name."""
    actions = [x for x in parser_of(command)._actions if not isinstance(x, argparse._HelpAction)]
    settings = {x.dest.removeprefix("setting_"): x for x in actions}
    settings = {name: x for name, x in settings.items() if x.dest != name and name in DECLARATIONS}
    return [x for x in actions if x not in settings.values()], settings


def settings_taken(names):
    """Whole groups by their titles, and the others by their flags."""
    if len(others := [x.flag for x in DECLARATIONS.values() if x.name not in names]) < len(names):
        but = f" but {', '.join(f'`{flag}`' for flag in others)}" if others else ""
        if len(others) < 10:
            return f"It takes all [settings](#settings){but}."
    parts = []
    for group in dict.fromkeys(each.group for each in DECLARATIONS.values()):
        own = [each for each in DECLARATIONS.values() if each.group == group]
        taken, left = (
            [f"`{x.flag}`" for x in own if (x.name in names) == is_so] for is_so in (1, 0)
        )
        if len(taken) > len(left):
            but = f" but {', '.join(left)}" if left else ""
            parts.append(f"those of [{group}](#{group.replace(' ', '-')}){but}")
        elif taken:
            parts.append(", ".join(taken))
    return f"Its settings: {'; '.join(parts)}."


def of_command(command):
    own, settings = actions_of(command)
    yield f"### {command}\n\n`{parser_of(command).usage}`: {COMMANDS[command][1]}."
    yield table(["Argument", "Meaning"], [[spelling(x), sentence(x.help)] for x in own])
    if settings:
        yield settings_taken(settings)


def learners_using(name):
    every = [each for task in registry.TASKS.values() for each in task.learners.values()]
    names = dict.fromkeys(f"`{each.name}`" for each in every if name in each.uses)
    return "All" if name in (*USED_BY_ALL, "learner", "task") else ", ".join(names)


def of_settings():
    _, actions = actions_of("run")
    for group in dict.fromkeys(each.group for each in DECLARATIONS.values()):
        header, rows = ["Flag", "Meaning", "Value", *["Used by"] * (group == LEARNER)], []
        for each in (each for each in DECLARATIONS.values() if each.group == group):
            action = actions[each.name]
            is_plain = action.nargs == 0 or "|" in action.metavar
            cells = [
                spelling(action),
                sentence(action.help),
                "" if is_plain else each.kind.expected,
            ]
            rows.append([*cells, learners_using(each.name)][: len(header)])
        yield f"### {group.capitalize()}\n\n{table(header, rows)}"


def text():
    assert not SERVICE_DECLARATIONS.keys() & DECLARATIONS.keys()  # So they are serve's own.
    commands = [part for command in COMMANDS for part in of_command(command)]
    return "\n\n".join([f"{OPENING}\n## Commands", *commands, "## Settings", *of_settings()]) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(text())
