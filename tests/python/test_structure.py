"""The layers of the package, and the generation of interfaces from option declarations."""

import ast
import inspect
import re
import subprocess
import sys
from collections import Counter, defaultdict
from graphlib import TopologicalSorter

import pytest
import typer

import tagclear
from support import ROOT
from tagclear.cli import build_app
from tagclear.runtime.messages import COMMAND_FUNCTIONS

PACKAGE = ROOT / "python/tagclear"
SOURCES = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
LAYERS = [
    "__main__",
    "cli",
    "rbridge",
    "__init__",
    "workflows",
    "plotting",
    "preprocessing",
    "methods",
    "io",
    "options",
    "core",
    "runtime",
]
MAX_FILES_PER_DIRECTORY = 18


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts)


def list_imports():
    """Return (importer, imported) for each import within the package, including those inside functions."""
    modules = set(map(get_module_name, SOURCES))
    imports = set()
    for path, tree in SOURCES.items():
        for node in ast.walk(tree):
            if not isinstance(node, ast.ImportFrom | ast.Import):
                continue
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, _, name = (prefix + alias.name).partition(".")
                module = name if name in modules else name.rpartition(".")[0]
                if package == "tagclear" and module:
                    imports.add((get_module_name(path), module))
    return imports


def get_layer_index(module):
    return LAYERS.index(module.split(".")[0])


def get_subpackage(module):
    """Return the first two components of `module`, such as workflows.bulk."""
    return ".".join(module.split(".")[:2])


def test_imports_point_down_the_layers():
    imports = list_imports()
    assert len(imports) > 100
    assert [pair for pair in imports if get_layer_index(pair[1]) < get_layer_index(pair[0])] == []


def test_the_published_methods_do_not_import_each_other():
    edges = {tuple(map(get_subpackage, pair)) for pair in list_imports()}
    assert not {("methods.patty", "methods.jmnorm"), ("methods.jmnorm", "methods.patty")} & edges


def test_only_study_imports_other_workflows():
    workflows = {f"workflows.{path.parent.name}" for path in PACKAGE.glob("workflows/*/__init__.py")}
    edges = {tuple(map(get_subpackage, pair)) for pair in list_imports()}
    importers = {source for source, target in edges if target in workflows and source != target}
    assert importers - {"cli.__init__", "rbridge"} == {"workflows.study"}


@pytest.mark.parametrize("get_node", [str, get_subpackage], ids=["modules", "subpackages"])
def test_imports_have_no_cycle(get_node):
    graph = defaultdict(set)
    for importer, imported in list_imports():
        if get_node(importer) != get_node(imported):
            graph[get_node(importer)].add(get_node(imported))
    assert len(list(TopologicalSorter(graph).static_order())) >= len(graph)  # a cycle raises CycleError


def test_directories_are_small_and_documented():
    file_counts = Counter(
        path.parent for top in (PACKAGE, ROOT / "tests/python") for path in top.rglob("*.py")
    )
    assert [directory for directory, count in file_counts.items() if count > MAX_FILES_PER_DIRECTORY] == []
    guide = (ROOT / "docs/contributing.md").read_text()
    documented_levels = (PACKAGE, PACKAGE / "workflows", PACKAGE / "methods")
    directories = [directory for directory in file_counts if directory.parent in documented_levels]
    assert [directory.name for directory in directories if f"`{directory.name}/" not in guide] == []


def test_class_names_are_unique():
    counts = Counter(
        node.name for tree in SOURCES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_function_forwards_its_locals():
    assert [path for path in SOURCES if "locals()" in path.read_text()] == []


def test_a_read_option_is_named_only_by_its_declaration_and_its_readers():
    modules = {get_module_name(path) for path in SOURCES if "min_length" in path.read_text()}
    assert "options.reads" in modules
    assert [module for module in modules if module.startswith(("cli", "workflows"))] == []


def list_string_literals(tree):
    """Return the string literals of `tree`, other than docstrings."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


def test_messages_do_not_hard_code_flags():
    root = typer.main.get_command(build_app())
    flags = {flag for command in root.commands.values() for option in command.params for flag in option.opts}
    hard_coded = [
        (get_module_name(path), literal)
        for path, tree in SOURCES.items()
        for literal in list_string_literals(tree)
        if literal not in flags and flags.intersection(re.findall(r"--[a-z-]+", literal))
    ]
    assert hard_coded == []


def test_help_imports_no_heavy_library():
    code = "import sys, tagclear.cli; tagclear.cli.build_app(); "
    code += "print({'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("name", COMMAND_FUNCTIONS)
def test_a_command_has_the_parameters_and_defaults_of_its_function(name):
    command = typer.main.get_command(build_app(name.split()))
    for word in name.split():
        command = command.commands[word]
    parameters = inspect.signature(getattr(tagclear, COMMAND_FUNCTIONS[name])).parameters
    assert {option.name for option in command.params} == set(parameters)
    for option in command.params:
        default = parameters[option.name].default
        expected = ",".join(default) if isinstance(default, tuple) else default
        assert option.required or option.default == expected, option.name
