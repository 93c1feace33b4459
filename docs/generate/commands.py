"""Generates docs/reference/commands.md from the commands' help texts."""

import inspect
from typing import Literal, get_args, get_origin

import typer

from docs.generate.markdown import code, table
from embedlab_cli.main import app

SHARED = ("--set", "--params", "--report", "--run-tag", "--run-description", "--json")
"""The options that many commands have. The pipeline guide explains them once."""

INTRODUCTION = """\
# Commands

This page lists every command, with the same text that `embedlab COMMAND --help` prints. \
Flags that set a setting are only named here, and are explained under [Settings](settings.md). \
The common options `--set`, `--params`, `--report`, `--run-tag`, `--run-description` and `--json` \
are explained in [the pipeline guide](../guides/pipeline.md#commands).
"""


def commands(group=None, words="embedlab"):
    """Yield each command's full name, such as `embedlab kge train`, and the command."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{words} {name}")
        else:
            yield f"{words} {name}", command


def arguments(command):
    return [p for p in command.params if p.param_type_name == "argument"]


def options(command):
    return [p for p in command.params if p.param_type_name == "option"]


def choices(command, option):
    """Return the values that an option accepts, or an empty list if it has no fixed choices."""
    return literals(inspect.signature(command.callback).parameters[option.name].annotation)


def literals(annotation):
    """Return the values of every `Literal` in a type annotation."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [text for part in get_args(annotation) for text in literals(part)]


def page():
    """Return the Markdown text of the page."""
    parts = [INTRODUCTION]
    for words, command in commands():
        parts += _section(words, command)
    return "\n".join(parts)


def _section(words, command):
    """Yield the Markdown blocks that document one command."""
    yield f"## `{' '.join([words, *map(_placeholder, arguments(command))])}`\n"
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        lead, _, example = " ".join(paragraph.split()).partition("Example: ")
        yield f"Example: `{example}`\n" if example else f"{lead}\n"
    rows = [[f"`{_placeholder(p)}`", p.help] for p in arguments(command) if p.help]
    flags = {"Settings": [], "Common options": []}
    for option in options(command):
        if option.opts[0] in SHARED:
            flags["Common options"].append(option.opts[0])
        elif option.rich_help_panel == "Settings":
            flags["Settings"] += option.opts
        else:
            rows.append([code(option.opts), f"{option.help} {code(choices(command, option))}"])
    if rows:
        yield table(["Argument or option", "Meaning"], rows)
    lists = [f"{kind}: {code(names)}." for kind, names in flags.items() if names]
    if lists:
        yield " ".join(lists) + "\n"


def _placeholder(argument):
    """Return an argument as a usage line shows it, such as `SOURCE…` or `[PATH]`."""
    name = (argument.metavar or argument.name).upper()
    if argument.nargs == -1:
        name += "…"
    return name if argument.required else f"[{name}]"
