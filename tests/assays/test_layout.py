import ast
from pathlib import Path

import pytest
from making import reviewed_slide

import napari_her2
from napari_her2 import open_case
from napari_her2.assays.registry import ASSAYS

SOURCE = Path(napari_her2.__file__).parent
MODULES = {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py")}


def names_assay(node, assay):
    """By importing from its packages, by its name as a string, or by that quoted inside SQL."""
    if isinstance(node, ast.ImportFrom):
        return any(f"assays.{assay}." in f"{node.module}.{alias.name}." for alias in node.names)
    text = node.value if isinstance(node, ast.Constant) else None
    return isinstance(text, str) and (text == assay or f"'{assay}'" in text)


@pytest.mark.parametrize("assay", ASSAYS)
def test_at_most_eight_files_outside_an_assays_packages_name_it(assay):
    others = {name: tree for name, tree in MODULES.items() if f"assays/{assay}/" not in name}
    naming = [name for name, tree in others.items() if any(names_assay(node, assay) for node in ast.walk(tree))]
    assert "assays/registry.py" in naming
    assert len(naming) <= 8, naming


def test_every_public_class_and_function_has_a_docstring():
    definitions = ((name, node) for name, tree in MODULES.items() for node in tree.body)
    public = [(name, node) for name, node in definitions if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    assert [f"{name}: {n.name}" for name, n in public if n.name[0] != "_" and not ast.get_docstring(n)] == []


def test_a_fault_of_ours_is_not_blamed_on_the_case(tmp_path, monkeypatch):
    case, *_ = reviewed_slide(tmp_path, [])
    monkeypatch.setattr("napari_her2.assays.metastasis.review.coverage", lambda *_: {}["slip"])
    with pytest.raises(KeyError, match="slip"):
        open_case(case.folder).to_json()
