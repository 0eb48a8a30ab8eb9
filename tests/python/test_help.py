"""Every public name has a complete docstring, whose example runs."""

import doctest
import inspect

import pytest
import typer

import tagclear
from tagclear.cli import build_app

FUNCTIONS = [name for name in tagclear.__all__ if name.islower()]
RESULTS = [name for name in tagclear.__all__ if not name.islower() and not name.startswith("Tagclear")]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_each_parameter_and_its_example_runs(name, tmp_path, monkeypatch):
    function = getattr(tagclear, name)
    for parameter in inspect.signature(function).parameters.values():
        assert f"\n{parameter.name} : " in function.__doc__
        assert "Any" not in str(parameter.annotation).replace("dict[str, typing.Any]", "")
    assert "\nReturns\n-------\n" in function.__doc__
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(function.__doc__, {"tagclear": tagclear}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_class_documents_its_attributes(name):
    assert "Attributes\n----------\n" in inspect.getdoc(getattr(tagclear, name))


def test_every_option_has_help():
    commands = [typer.main.get_command(build_app())]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert [option.name for option in command.params if not option.help] == []
    assert len(commands) > 15
