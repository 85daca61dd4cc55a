"""The README and the manual say nothing that the code contradicts, as far as a program can tell."""

import re
import shlex
import subprocess

import pytest
import typer
import yaml
from pydantic import BaseModel

from mmt_ray import api
from mmt_ray.experiment import validate
from mmt_ray.experiment.models import OwnSettings, RecurrentSettings, TreeSettings
from tests.manual.pages import BLOCKS, DOCS, FENCE, NOT_RUN, PAGES, read
from tests.manual.reader import app

COMMANDS = {name: command for name, command in typer.main.get_command(app).commands.items() if not command.hidden}
DATA = {"data": {"table": "visits.csv", "label": "admitted", "arrivals": [{"name": "intake", "columns": ["age"]}]}}


def prose(page):
    return FENCE.sub("", read(page))


def rows(page, header):
    """The cells of all the page's tables whose header begins so."""
    tables = re.findall(rf"^\| {re.escape(header)} \|.*\n.*\n((?:\|.*\n)+)", read(page), re.MULTILINE)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for table in tables for line in table.splitlines()]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\([^)]*\)", "", prose(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_and_anchor_resolves():
    links = [(page, link) for page in PAGES.values() for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]

    def resolves(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert links
    assert [f"{page.name}: {link}" for page, link in links if not resolves(page, link)] == []


def test_each_reason_not_to_run_a_block_is_still_needed():
    assert [mark for mark in NOT_RUN if not any(mark in block.code for block in BLOCKS)] == []


@pytest.mark.parametrize("block", [block for block in BLOCKS if not block.runs], ids=lambda block: block.page)
def test_a_block_that_is_not_run_parses(block):
    assert block.language == "sh"
    subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
    for line in re.findall(r"^mmt-ray (.*)", block.code, re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        assert COMMANDS[name].make_context(name, arguments).args == []


def options_of(name):
    return {word for parameter in COMMANDS[name].params for word in parameter.opts if word.startswith("--")}


def test_the_page_of_commands_gives_each_command_exactly_its_options():
    page, listed = DOCS / "commands.md", {}
    for usage, _, needs in rows(page, "Command | Does"):
        name, store = usage.strip("`").split()[0], re.search("Ray|cluster|store", needs)
        listed[name] = {*re.findall(r"--[\w-]+", usage), "--json", *(["--store"] if store else [])}
    for usage, takers, _ in rows(page, "Option"):
        for name in re.findall(r"\w+", takers):
            listed[name].add(usage.strip("`").split()[0])
    assert listed == {name: options_of(name) for name in COMMANDS}


def test_every_name_in_the_api_that_is_mentioned_exists():
    mentioned = {name for page in PAGES.values() for name in re.findall(r"(?<![\w/-])api\.(\w+)", read(page))}
    assert mentioned
    assert mentioned - set(api.__all__) == set()


def defaults(section, prefix=""):
    """By dotted key. None where there is no fixed one."""
    for name, field in type(section).model_fields.items():
        if isinstance(value := getattr(section, name), BaseModel):
            yield from defaults(value, f"{prefix}{name}.")
        else:
            yield prefix + name, None if field.is_required() else field.default


def keys_of_model(settings):
    return {key: default for key, default in defaults(settings, "model.") if key != "model.name"}


@pytest.mark.parametrize(
    ("pages", "known"),
    [
        # Loading deals with `name` and `preset` before the schema sees them.
        (["experiment-file.md", "streams.md"], dict(defaults(validate(DATA))) | {"name": None, "preset": None}),
        (["trees.md"], keys_of_model(TreeSettings())),
        (["stream-models.md"], keys_of_model(RecurrentSettings(name="cmfn"))),
        (["downstream.md"], keys_of_model(OwnSettings(name="package:Net"))),
    ],
    ids=["experiment", "trees", "stream models", "own network"],
)
def test_the_manual_lists_every_key_once_with_its_default(pages, known):
    listed = [
        (key.strip("`"), yaml.safe_load(default.strip("`")) if default.startswith("`") else None)
        for page in pages
        for key, default, _ in rows(DOCS / page, "Key | Default")
    ]
    assert dict(listed) == known
    assert len(listed) == len(known)
