from broker.policy.examples import check_examples
from broker.policy.settings import DEFAULT_TEXT, parse


def test_the_shipped_examples_hold(machine):
    results = check_examples(parse(DEFAULT_TEXT), machine.context)
    assert results
    assert [result for result in results if result.problem] == []


def test_wrong_examples_are_reported(machine):
    text = "rules: [{allow: http, match: a, examples: [GET a, b, 'a:x'], counterexamples: [a/x, b]}]"
    results = check_examples(parse(text), machine.context)
    assert [result.example for result in results if result.problem] == ["b", "a:x", "a/x"]
