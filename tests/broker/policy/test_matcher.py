from hypothesis import given, settings
from hypothesis import strategies as st

from broker.policy.matcher import Index, Matcher, regex_matcher
from broker.policy.patterns import compile_pattern


def joined(*parts, min_size=1):
    return st.lists(st.sampled_from(parts), min_size=min_size, max_size=4).map("".join)


globs = st.builds(
    compile_pattern,
    st.sampled_from(["shell", "read"]),
    joined("a", "É", "k", "*", "/a", "a *"),
    st.booleans(),
)
regexes = joined("a", "É", ".*", "k?", "|", "(?i:k)", "[ak]", r"\b", " ").map(regex_matcher)
texts = joined("a", "É", "é", "k", "\u212a", "/", "./", " ", "\0", min_size=0)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(globs | regexes, max_size=8), st.lists(texts, min_size=10, max_size=10))
def test_the_index_finds_what_a_scan_finds(matchers, samples):
    entries = [(matcher, None) for matcher in matchers]
    index = Index(entries)
    for text in samples:
        assert index.matching(text) == [entry for entry in entries if entry[0].matches(text)]


def test_few_of_many_patterns_are_tried(monkeypatch):
    shapes = ("git push origin b{} *", "* --flag{}x *", "tool{}x*")
    matchers = [compile_pattern("shell", shape.format(n), True) for shape in shapes for n in range(500)]
    matchers += [regex_matcher(f".* -o{n}x .*") for n in range(500)]
    index, tried = Index([(matcher, None) for matcher in matchers]), []
    monkeypatch.setattr(Matcher, "matches", lambda self, text: tried.append(self))
    index.matching("git push origin b7 --flag12x -o3x y")
    assert len(tried) == 3
