"""Messages keep their options as data, and never rewrite the user's text."""

import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagclear
from tagclear import TagclearError
from tagclear.runtime.messages import INTERFACES, USE_FORCE, Message, OptionName, join_messages


@given(st.text() | st.sampled_from(["--force", "a DataFrame", "`tagclear run`", "{x}"]))
def test_interpolated_text_is_unchanged_in_every_interface(text):
    message = Message(t"<{text}> {USE_FORCE}")
    expected = [f"<{text}> {spelling}" for spelling in ("--force", "force=True", "force=TRUE")]
    assert [message.render(interface) for interface in INTERFACES] == expected


def test_terms_survive_composition_and_serialization():
    inner = Message(t"{OptionName('correction', 'score')} needs {0.126:.2f} of {'a'!r}")
    message = "1: " + join_messages("; ", [t"[{inner}]", OptionName("min_mapq")]) + "."
    expected = "1: [correction=\"score\" needs 0.13 of 'a']; min_mapq=."
    assert json.loads(json.dumps(message)) == "1: [--correction score needs 0.13 of 'a']; --min-mapq."
    assert message.options == ["correction", "min_mapq"]
    assert str(pickle.loads(pickle.dumps(TagclearError(message)))) == expected
    assert Message.from_renderings(message.to_renderings()).render("Python") == expected


def test_an_error_lists_the_options_that_it_refers_to(cuttag):
    with pytest.raises(TagclearError, match="min_mapq must be") as error:
        tagclear.call_peaks(cuttag, min_mapq=-1)
    assert error.value.options == ["min_mapq"]


def test_an_unknown_keyword_names_the_public_function(cuttag):
    with pytest.raises(TypeError, match=r"call_peaks\(\) got an unexpected keyword argument 'mapq'"):
        tagclear.call_peaks(cuttag, mapq=1)
