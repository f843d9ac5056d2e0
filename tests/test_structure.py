"""The rules of docs/architecture.md that a program can check."""

import ast
import graphlib
import re
import subprocess
import sys
import warnings

import pytest
from helpers import ROOT

from srmtds_parallel import registry
from srmtds_parallel.settings import DECLARATIONS
from srmtds_parallel.streams.formats import READERS

SOURCES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text())
    for folder in ("srmtds_parallel", "workers")
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """The project's modules that one imports: also inside functions, and only for typing."""
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.ImportFrom):
            base = module[: -node.level] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            for name in (alias.name for alias in node.names):
                options = [(*base, name), (*base, name, "__init__"), base, (*base, "__init__")]
                yield from [option for option in options if option in SOURCES][:1]


@pytest.mark.parametrize("depth", [2, 3, 9], ids=["packages", "subpackages", "modules"])
def test_imports_point_one_way(depth):
    graph = {}
    for module in SOURCES:
        found = {other[:depth] for other in imports(module)} - {module[:depth]}
        graph.setdefault(module[:depth], set()).update(found)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 20


def test_each_layer_imports_only_from_those_below_it_in_the_docs():
    table = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].split("\n\n")[2]
    rows = [re.findall(r"`(\w+)", line.split("|")[1]) for line in table.splitlines()[2:]]
    level = {name: at for at, names in enumerate(rows) for name in names}
    modules = [module for module in SOURCES if module[0] != "workers"]
    assert level.keys() == {module[1] for module in modules}
    upward = [
        (module, other)
        for module in modules
        for other in imports(module)
        if other[0] != "workers" and other[1] != module[1] and level[other[1]] <= level[module[1]]
    ]
    assert upward == []


def test_no_code_outside_the_tasks_names_one():
    """But for the registry, and the adapters, whose public classes each stand for a task."""
    names = ["classification", "regression"]
    for module, tree in SOURCES.items():
        if module[1] not in ("tasks", "registry", "sklearn", "river") and module[-1] != "adapters":
            texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            used = {getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(tree)}
            assert not texts & set(names), module
            assert not used & set(map(str.upper, names)), module
    page = (ROOT / "srmtds_parallel/service/web/page.js").read_text()
    assert not any(name in page for name in names)


def test_a_deprecated_call_of_ours_fails_a_test():
    with pytest.raises(DeprecationWarning):
        warnings.warn_explicit("old", DeprecationWarning, "x.py", 1, "srmtds_parallel.streams")


def test_workers_know_nothing_of_the_package():
    imported = {
        other[0] for module in SOURCES if module[0] == "workers" for other in imports(module)
    }
    assert imported == {"workers"}


def test_no_code_outside_the_learners_names_one():
    # `srmtds` is also the program and its logger, so it may stand as a value, but in no test.
    names = registry.LEARNERS.keys() - {"srmtds"}
    for module, tree in SOURCES.items():
        if module[1] not in ("learners", "registry") and module[-1] != "version1":
            texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            assert not texts & names, module
            tests = [n for n in ast.walk(tree) if isinstance(n, ast.Compare | ast.MatchValue)]
            assert not any("'srmtds'" in ast.unparse(node) for node in tests), module
            assert "with('srmtds" not in ast.unparse(tree), module


@pytest.mark.parametrize("module", ["settings", "coordinator.launch"])
def test_help_and_the_start_of_workers_wait_for_neither_numba_nor_numpy(module):
    script = f"import sys, srmtds_parallel.{module}; print({{'numba', 'numpy'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) == b"set()\n"


def test_the_flag_offers_every_format():
    assert sorted(DECLARATIONS["input_format"].kind.metavar.split("|")) == sorted(READERS)
