import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from langchain_uimcp._files import parse_json, read_json
from langchain_uimcp.errors import ConfigError

strings = st.lists(st.sampled_from(["\\", "ud83d", "\ud83d", "\ude00", "😀", '"', "//", "/*", ",]", "é", "\0"]))
values = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | strings.map("".join),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(values)
@example([1.7976931348623157e308, 5e-324, 2**64, 10**400])
def test_plain_json_reads_as_in_the_standard_library_but_for_lone_surrogates(value):
    text = json.dumps(value)
    whole = json.dumps(json.loads(text), ensure_ascii=False).encode("utf-16", "surrogatepass")
    expected = "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in whole.decode("utf-16", "surrogatepass"))
    assert parse_json(text, "text") == json.loads(expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_keeps_its_paths(tmp_path, encoding):
    text = '// mine\r\n{"args": [/* two */ "C:\\\\new\\\\ud83d", "\\\\\\\\host\\\\0",],} // end'
    (tmp_path / "a.json").write_bytes(text.encode(encoding))
    assert read_json(tmp_path / "a.json") == {"args": [r"C:\new\ud83d", r"\\host\0"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"日本語": 1,\n"é": x}', "line 2, column 6: .*Invalid value"),
        ('{"a": 1\n\n"b": 2}', "line 1, column 8: .*Missing a comma"),
        ('{\n"a": "C:\\Users"}', "line 2, column 9: .*Windows path"),
        ('{"a": "b\n}', "line 1, column 9: .*line break"),
        ('{\n"a": [\n', "line 2, column 6: .*where the text ends"),
        ("{} /* a", "line 1, .*unfinished comment"),
        ('{}\n\0{"deny": 1}', "line 2, column 1: "),
        ("[1e999]", "line 1, column 2: .*too big"),
        ('{"a":' * 100_000, "nested too deeply"),
        ("1" * 5000, "too long a number"),
    ],
    ids=range(10),
)
def test_an_error_names_the_line_and_the_cause(text, message):
    with pytest.raises(ConfigError, match=f"a.json.*{message}"):
        parse_json(text, "a.json")
