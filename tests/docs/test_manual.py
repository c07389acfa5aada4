"""Every example in the manual runs, and its links and names are real."""

import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

import bayes_pp as bp
from bayes_pp import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line.removeprefix("$ ").removeprefix("uv run "), comments=True)
        if words[:1] == ["bayes-pp"]:
            yield words[1:]


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            # Padded, so that a traceback shows the page's own lines.
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + block[2], page, "exec"), namespace)
        elif block[1] == "sh":
            for arguments in commands(block[2]):
                try:
                    status = cli.main(arguments)
                except SystemExit as stop:
                    status = stop.code
                assert status == 0, arguments


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_every_public_name_is_documented():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = list(bp.__all__)
    for owner in (bp.Model, bp.Fit, bp.Exact):
        members = {*dir(owner), *(field.name for field in fields(owner))} - {"of"}
        names += [f"{owner.__name__.lower()}.{name}" for name in members if not name.startswith("_")]
    assert [name for name in names if name.lower() not in text.lower()] == []


@pytest.mark.parametrize("command", ["check", "fit", "exact", "predict"])
def test_every_option_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
    assert options <= set(re.findall(r"--[a-z-]+", (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")))
