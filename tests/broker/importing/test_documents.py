import io
import json
import os

import pytest
import yaml
from dotenv import dotenv_values
from hypothesis import given
from hypothesis import strategies as st

from broker.errors import BrokerError
from broker.importing import documents
from tests.support.programs import shared_cases

CLEAN = "# top\nexport A=one # note\n\n  B = \"two $HOME ${A}\"\nC='three\nlines\nhere'\nD=\n"
VALUES = {"A": "one", "B": "two $HOME ${A}", "C": "three\nlines\nhere", "D": ""}
SAVED_AS = {
    "clean": str,
    "bom": "\ufeff{}".format,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
}


def read(text, name=".env"):
    return documents.parse(text.encode(), name)


def values(document):
    return {variable: entry.value for variable, entry in document.effective.items()}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_reads_the_same_and_comes_back_byte_for_byte(save):
    document = read(save(CLEAN))
    assert (values(document), document.problems) == (VALUES, [])
    assert [entry.line for entry in document.entries] == [2, 4, 5, 8]
    replaced = document.rewritten({entry: f"fb://{entry.variable}" for entry in document.entries[:3]})
    assert replaced.decode() == save("# top\nexport A=fb://A # note\n\n  B = \"fb://B\"\nC='fb://C'\nD=\n")
    again = documents.parse(replaced, ".env")
    assert again.rewritten({entry: VALUES[entry.variable] for entry in again.entries}).decode() == save(CLEAN)


@pytest.mark.parametrize("name", ["basic.env", "bom.env", "multiline.env"])
def test_the_shared_cases_read_as_python_dotenv_reads_them(name):
    content = (shared_cases("dotenv") / name).read_bytes()
    document = documents.parse(content, name)
    expected = dotenv_values(stream=io.StringIO(content.decode("utf-8-sig")), interpolate=False)
    # python-dotenv takes the lines between Node's backticks for variables of their own.
    pieces = {"MULTI_BACKTICKED", "IS", "A", '"MULTILINE\'S"', "STRING`"}
    assert values(document) == {key: value for key, value in expected.items() if key not in pieces}
    assert [problem[:2] for problem in document.problems] == [(34, 38)] * (name == "multiline.env")
    replaced = documents.parse(document.rewritten(dict.fromkeys(document.entries, "fb://X")), name)
    assert values(replaced) == dict.fromkeys(values(document), "fb://X")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('A=1\n\n\nB="hunter2\nZ=1\n', (4, 4)),
        ('A=1\nB="hunter2\nC="x"\nZ=1\n', (2, 3)),
        ("A=1\nhunter2\nZ=1\n", (2, 2)),
        ("A=1\nB: hunter2\nZ=1\n", (2, 2)),
        ("A=1\nhunter2+/x==\nZ=1\n", (2, 2)),
        ("A=1\nK=-----BEGIN PRIVATE KEY-----\nhunter2=\n-----END PRIVATE KEY-----\nZ=1\n", (2, 4)),
    ],
)
def test_an_unreadable_line_is_reported_by_number_alone(text, lines):
    document = read(text)
    [problem] = document.problems
    assert (problem[:2], values(document)) == (lines, {"A": "1", "Z": "1"})
    assert "hunter2" not in str(problem)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.json",
            '\ufeff{\r\n\t"A": "x\\/y",\r\n\t"N": 1.10, "T": true,\r\n\t"E": null, "M": {"K": "v"}\r\n}',
        ),
        ("a.yml", "\ufeff# é\r\nA: 'x/y'  # note\r\nN: 1.10\r\nT: true\r\nE: ~\r\nM:\r\n  K: v\r\n"),
    ],
)
def test_maps_keep_numbers_as_written_and_report_what_is_nested(name, text):
    document = read(text, name)
    assert values(document) == {"A": "x/y", "N": "1.10", "T": "true", "E": ""}
    assert len(document.problems) == 1
    replaced = document.rewritten({document.entries[0]: "fb://A"}).decode()
    assert replaced == text.replace("x\\/y", "fb://A").replace("x/y", "fb://A")


def test_a_yaml_block_is_replaced_whole():
    document = read("KEY: |\n  one\n  two\nNEXT: 1\n", "a.yaml")
    assert values(document)["KEY"] == "one\ntwo\n"
    assert document.rewritten({document.entries[0]: "fb://KEY"}) == b"KEY: fb://KEY\nNEXT: 1\n"


@pytest.mark.parametrize(
    ("name", "text", "load"),
    [
        (".env", "A=x # c\nZ=z\n", lambda text: dotenv_values(stream=io.StringIO(text), interpolate=False)),
        (".env", "A='x'\r\nZ=z\r\n", lambda text: values(read(text))),
        ("a.json", '{"A": "x", "Z": "z"}', json.loads),
        ("a.yaml", "A: x\nZ: z\n", lambda text: yaml.load(text, yaml.BaseLoader)),
    ],
)
@given(value=st.text("ab #'\"\\\n\r\t$=:`é\x85\x7f\u2028", min_size=1, max_size=8))
def test_any_value_that_is_put_back_reads_the_same(name, text, load, value):
    document = read(text, name)
    assert load(document.rewritten({document.entries[0]: value}).decode()) == {"A": value, "Z": "z"}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (".env", "A=hunter2".encode("utf-16"), "not UTF-8"),
        (".env", b"A=1\nB=hunter2\xe9", "line 2 is not UTF-8"),
        (".env", b"#" * (5 << 20), "limit of 4 MiB"),
        ("a.json", b'{"A":\n hunter2}', "line 2 is not valid JSON"),
        ("a.json", b"[" * 100_000, "not a map"),
        ("a.yaml", b"A: *hunter2", "line 1 is not plain YAML"),
        ("a.yaml", b"- hunter2", "not a map"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_gets_one_line_without_a_value(name, content, words):
    with pytest.raises(BrokerError, match=words) as raised:
        documents.parse(content, name)
    assert "hunter2" not in str(raised.value)


def test_a_file_that_changed_meanwhile_is_left_alone(tmp_path):
    (tmp_path / ".env").write_text("A=edited")
    with pytest.raises(BrokerError, match="changed meanwhile"):
        documents.swap(str(tmp_path / ".env"), b"A=read", b"A=fb://A", private=False)
    assert (tmp_path / ".env").read_text() == "A=edited"


def test_values_that_a_stray_quote_would_swallow_are_not_written():
    document = documents.parse(b'A=" \nB=fb://B\n', ".env")
    with pytest.raises(BrokerError, match="misread"):
        documents.with_values(document, {document.effective["B"]: "two\nlines"}, ".env")


def test_a_swapped_file_keeps_its_owner_and_group(tmp_path):
    (file := tmp_path / ".env").write_bytes(b"A=1")
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), max([os.getgid(), *os.getgroups()]))
    os.chown(file, *owner)
    documents.swap(str(file), b"A=1", b"A=2", private=True)
    assert (file.read_bytes(), file.stat().st_uid, file.stat().st_gid) == (b"A=2", *owner)
