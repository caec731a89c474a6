import re
import shlex
import shutil
from pathlib import Path

import typer

from napari_her2 import open_case
from napari_her2.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language, pages=PAGES):
    text = "".join(page.read_text("utf-8") for page in pages)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(pages):
    lines = (shlex.split(line, comments=True) for code in examples("sh", pages) for line in code.splitlines())
    ours = (words[1:] for words in lines if words[0] in ("napari-her2", "scripts/run"))
    return [words for words in ours if words[1:]]  # the others open the viewer


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert examples("python")
    for code in examples("python"):
        exec(code, {})


def test_the_readmes_commands_make_a_case_of_all_three_assays(tmp_path, monkeypatch, sample):
    monkeypatch.chdir(tmp_path)
    for copy, name in {"node-1.svs": "node.tif", "her2.svs": "ihc.tif", "fish-1.jpg": "fish.jpg"}.items():
        shutil.copy(sample.with_name(f"synthetic-{name}"), copy)
        Path(copy.replace("-1", "-2")).write_bytes(Path(copy).read_bytes() + b"another")
    for words in commands(PAGES[:1]):
        app(words, standalone_mode=False)
    summary = open_case("cases/2027-014").summary()
    assert ([r.category for r in summary.nodes], summary.ihc[0].score, summary.ish.group) == (["micro"] * 2, "2+", 1)
    assert Path("results/cases.csv").is_file()


def test_the_manuals_commands_are_understood():
    known, lines = typer.main.get_command(app).commands, commands(PAGES[1:])
    assert lines
    for name, *arguments in lines:
        known[name].make_context(name, arguments)


def test_links_lead_to_files():
    links = [
        page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert [link for link in links if not link.exists()] == []
