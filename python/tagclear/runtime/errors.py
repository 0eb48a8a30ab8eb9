"""The user-facing error and warning types, and validators that raise the error."""

from collections.abc import Iterable
from itertools import islice
from numbers import Number

from tagclear.runtime.messages import Message, ParameterName, Text

SEED_MODULUS = 2**32  # scikit-learn accepts only 32-bit seeds


class TagclearError(ValueError):
    """An invalid input or option. The message states the cause and the remedy.

    Attributes
    ----------
    message : Message
        The message, which can be rendered for the shell, Python or R.
    options : list of str
        The names of the options that the message refers to.
    """

    def __init__(self, message: Text) -> None:
        self.message = Message(message)
        self.options = self.message.options
        super().__init__(self.message)

    def __str__(self) -> str:
        return self.message.render("Python")


class TagclearWarning(UserWarning):
    """A problem with the input or the result that does not stop the run. The summary lists each warning."""


def format_examples(names: Iterable[object], max_count: int = 5) -> str:
    """Return the first `max_count` of `names`, comma-separated, with "..." if there are more."""
    first_names = [str(name) for name in islice(names, max_count + 1)]
    if not first_names:
        return "none"
    suffix = ", ..." if len(first_names) > max_count else ""
    return ", ".join(first_names[:max_count]) + suffix


def split_commas(values: str | Iterable[str]) -> list[str]:
    """Return the non-empty, stripped names in `values`: a list or one comma-separated string."""
    names = values.split(",") if isinstance(values, str) else values
    return [name.strip() for name in names if name.strip()]


def require_choice(parameter: str, value: str, choices: Iterable[str]) -> str:
    """Return the member of `choices` that equals `value`, ignoring case."""
    choices_by_key = {choice.casefold(): choice for choice in choices}
    key = str(value).casefold()
    if key not in choices_by_key:
        allowed = ", ".join(choices_by_key.values())
        raise TagclearError(t"{ParameterName(parameter)} must be one of {allowed}; got {value!r}")
    return choices_by_key[key]


def require_choices(parameter: str, values: str | Iterable[str], choices: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct members of `choices` that `values` names, in the order given."""
    selected = (require_choice(parameter, name, choices) for name in split_commas(values))
    return tuple(dict.fromkeys(selected))


def require_boolean(parameter: str, value: object) -> None:
    """Raise TagclearError unless `value` is a Python or NumPy boolean, or a number."""
    import numpy as np

    if not isinstance(value, Number | np.bool_):
        raise TagclearError(t"{ParameterName(parameter)} must be true or false; got {value!r}")


def require_count(parameter: str, value: float, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`. Integral floats pass, as R's literals are doubles."""
    try:
        is_valid = value == int(value) and value >= minimum
    except TypeError, ValueError, OverflowError:
        is_valid = False
    if not is_valid:
        raise TagclearError(
            t"{ParameterName(parameter)} must be a whole number of at least {minimum}; got {value!r}"
        )
    return int(value)


def require_rate(parameter: str, value: float) -> float:
    """Return `value`, which must be in the open interval (0, 1)."""
    if not 0 < value < 1:
        raise TagclearError(t"{ParameterName(parameter)} must lie between 0 and 1; got {value!r}")
    return value


def require_seed(seed: float) -> int:
    """Return the non-negative integer `seed`, modulo `SEED_MODULUS`."""
    return require_count("seed", seed, 0) % SEED_MODULUS
