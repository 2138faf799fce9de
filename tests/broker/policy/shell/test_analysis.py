import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.policy.shell.analysis import analyse_argv
from broker.policy.shell.model import Safety


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cat README.md > out 2>/dev/null", {"read README.md", "write out"}),
        ("cat src/*.py", {"read src/main.py", "read src/util.py"}),
        ("cat *env", {"read *env"}),
        ("grep -r x", {"read -r ."}),
        ("grep .env README.md", {"read README.md"}),
        ("rm -rf ~/keys", {"delete -r ../home/keys"}),
        ("rm --rec --unheard-of src", {"delete -r src", "read src"}),
        ("find ~ -delete", {"delete -r ../home"}),
        ("cp README.md docs", {"read README.md", "write docs", "write docs/README.md"}),
        ("cp -r src new", {"read -r src", "write -r new"}),
        ("mv .env new", {"read -r .env", "delete -r .env", "write -r new"}),
        ("sed -i -e s/a/b/ app.log", {"read app.log", "write app.log"}),
        ("cat traps/link/../x", {"read ../home/x"}),
        ("cd src; cat a", {"read src", "read src/a"}),
        ("cd new; cat a", {"read new", "read new/a", "read a"}),
        ("cd new && cat a", {"read new", "read new/a"}),
        ("rm -r src; cd src; cat a", {"delete -r src", "read src", "read src/a", "read a"}),
        ("(cd src); cd docs | true; cat a", {"read src", "read docs", "read a"}),
        ("command cd src; cat a", {"read src", "read src/a"}),
        ("env -C src cat a", {"read src", "read src/a"}),
        ("git -C src show HEAD:.env", {"read src", "read src/.env"}),
        ("find src -name 'r*.py' | xargs cat", {"read src", "read src/api/routes.py"}),
        ("find src -name 'r*.py' | grep -v x | xargs cat", {"read src", "read src/api/routes.py"}),
        ("find src -name 'r*.py' | grep -o x | xargs cat", {"read src"}),
        ("mystery .env missing", {"read .env"}),
        ("mystery --data=@.env", {"read .env"}),
        ("source .env", {"read .env"}),
        ("ls .env; git add .env; git check-ignore .env; test -f .env; echo .env", set()),
    ],
)
def test_accesses(project, text, expected):
    assert project.accesses(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("timeout 5 mkdir a", [Safety.READ_ONLY, Safety.FILES_ONLY]),
        ("sudo ls", [Safety.UNKNOWN, Safety.READ_ONLY]),
        ("fb secret run -s A gh auth token", [Safety.READ_ONLY, Safety.PRINTS_CREDENTIAL]),
        ('npm test 2>&1 | Select-String "FAIL|Error"', [Safety.PROJECT_SCRIPT, Safety.UNKNOWN]),
        ("uv run pytest -q tests", [Safety.PROJECT_SCRIPT] * 2),
        ("env; printenv TOKEN; echo $TOKEN", [Safety.PRINTS_CREDENTIAL] * 3),
        ("./ls", [Safety.UNKNOWN]),
    ],
)
def test_safety(project, text, expected):
    assert [command.safety for command in project.analyse(text).commands] == expected


@pytest.mark.parametrize(
    "text", ["git pull $X", "LD_PRELOAD=x git pull", "env A=1 git pull", "xargs git pull"]
)
def test_allow_rules_cannot_be_trusted(project, text):
    assert project.analyse(text).commands[-1].doubt


def test_the_usual_commit_message_is_known_text(project):
    analysis = project.analyse("git commit -m \"$(cat <<'EOF'\nFix (it)\n\nDon't `rm`\nEOF\n)\"")
    commit = analysis.commands[-1]
    assert (commit.words[-1], commit.doubt, analysis.doubts) == ("Fix (it)\n\nDon't `rm`", None, ())


@pytest.mark.parametrize(
    "text",
    [
        "cp -r traps new; cat new/link/id",
        "mv traps new; cat */link/id",
        "touch ./-o; sort *",
        "mkdir -p x/y; ls x*",
    ],
)
def test_a_path_that_the_text_itself_redirects_is_a_doubt(project, text):
    assert project.analyse(text).doubts


def test_argv_is_not_expanded_but_its_shell_is_looked_through(project):
    def words(*argv):
        analysis = analyse_argv(argv, str(project.root), str(project.home), project.files)
        return [command.words for command in analysis.commands]

    assert words("echo", "*", "$(a)") == [("echo", "*", "$(a)")]
    assert words("sh", "-c", "a; b")[1:] == [("a",), ("b",)]
    assert words() == []


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("echo " + "a" * 2**20, id="long"),
        pytest.param("echo " + "$(" * 20_000, id="substitutions"),
        pytest.param("( " * 20_000, id="subshells"),
        pytest.param("echo " + '"${a:-' * 9000, id="defaults"),
        pytest.param("if a; then b; " + "elif a; then b; " * 3000, id="branches"),
        pytest.param("env " * 1500 + "ls", id="wrappers"),
        pytest.param("ls;" * 20_000, id="commands"),
        pytest.param("x=aaaa;" + "x=$x$x;" * 60, id="doubling"),
        pytest.param("for a in {1..99}; do " * 8 + "ls" + "; done" * 8, id="loops"),
        pytest.param("for a in {1..200}; do echo " + 'a"b"' * 1000 + "; done", id="words"),
        pytest.param("while true; do cd a; done", id="endless"),
        pytest.param("x='eval $x'; eval $x", id="recursive"),
    ],
)
def test_too_much_is_a_doubt_at_once(project, text):
    start = time.process_time()
    assert project.analyse(text).doubts
    assert time.process_time() - start < 0.5


FRAGMENTS = [
    *"'\"`\\\n;|&(){}[]<>$*~#=,/\0 é",
    *(
        "$(",
        "${x",
        "<<E",
        "\nE\n",
        "$((",
        "[[ ",
        " ]]",
        "for x in ",
        "; do ",
        "; done",
        "case ",
        "..",
        "-",
        "--",
    ),
    *(
        "cd ",
        "find ",
        "-exec ",
        "xargs ",
        "-I ",
        "env ",
        "sh -c ",
        "git ",
        "cp ",
        "read ",
        "awk ",
        "sed ",
        "x=",
    ),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_any_text_gets_an_analysis(project, text):
    assert all(command.words for command in project.analyse(text).commands)
