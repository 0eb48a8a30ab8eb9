"""The warnings that a study issues after its tasks have finished."""

import re

from tagclear.io.tables.frame_writer import escape_formula
from tagclear.runtime.errors import format_examples
from tagclear.runtime.messages import Message, OptionName
from tagclear.runtime.progress import Reporter
from tagclear.workflows.study.library import StudyLibrary
from tagclear.workflows.study.tasks.planning import TaskPlan

# A word with a digit or a slash: the numbers, coordinates and paths in which similar warnings differ.
VARIABLE_WORD = re.compile(r"\S*[\d/]\S*\s*")


def issue_study_warnings(plan: TaskPlan, correction: str, reporter: Reporter) -> None:
    """Replay the warnings of the finished tasks of `plan`, and add those that concern the entire study."""
    libraries = [task.library for task in plan.library_tasks]
    _replay_task_warnings(plan, reporter)
    _warn_about_score(libraries, correction, reporter)
    _warn_about_formulas(libraries, reporter)


def _replay_task_warnings(plan: TaskPlan, reporter: Reporter) -> None:
    """Issue the first of each group of similar warnings, with the names of the other tasks in the group."""
    first_warnings: dict[str, Message] = {}
    task_names: dict[str, list[str]] = {}
    for task in plan.all_tasks:
        for warning in task.list_warnings():
            group = VARIABLE_WORD.sub("", warning)
            first_warnings.setdefault(group, warning)
            task_names.setdefault(group, []).append(task.name)
    for group, warning in first_warnings.items():
        first_name, *other_names = task_names[group]
        suffix = f" A similar warning applies to {format_examples(other_names)}." if other_names else ""
        reporter.warn(t"{first_name}: {warning}{suffix}")


def _warn_about_score(libraries: list[StudyLibrary], correction: str, reporter: Reporter) -> None:
    """Report the limitations of PATTY's score, as warnings if `correction` depends on the score."""
    uses_score = correction == "score"
    if any(library.model and library.model.source == "builtin" for library in libraries):
        limitation = "built-in models are trained on simulation; no real library has validated them."
        if uses_score:
            reporter.warn(f"the {limitation}")
        else:
            reporter.record_decision(f"The score tracks' {limitation}")
    if uses_score and len({library.condition for library in libraries}) > 1:
        reporter.warn(
            t"with {OptionName('correction', 'score')}, a site that only gained accessibility can be "
            t"reported as a loss of the mark."
        )


def _warn_about_formulas(libraries: list[StudyLibrary], reporter: Reporter) -> None:
    """Warn about sample, mark and condition names that the tables escape as spreadsheet formulas."""
    names = dict.fromkeys(
        name for library in libraries for name in (library.sample, library.mark, library.condition)
    )
    formulas = [name for name in names if escape_formula(name) != name]
    if formulas:
        reporter.warn(
            f"a spreadsheet would run {format_examples(formulas)} as a formula, so the study's tables prefix "
            "it with an apostrophe. Choose other names if a program must match the tables to the sheet."
        )
