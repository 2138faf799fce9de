import pytest

from broker.policy.report.replay import Machine
from broker.policy.report.summary import Report
from broker.policy.settings import DEFAULT_TEXT, parse
from tests.broker.policy.report.synthetic import record


class Reporter:
    def __init__(self, machine):
        self.machine = machine
        self.records = []
        self.project_rules = ()

    def add(self, action, times=1, **fields):
        for _ in range(times):
            self.records.append(record(action, self.machine.app, seq=len(self.records) + 1, **fields))
        return self

    def report(self, rules=DEFAULT_TEXT):
        context = self.machine.context
        surroundings = Machine(context.home, context.files, context.protected, lambda _: self.project_rules)
        return Report(self.records, parse(rules), surroundings)

    def families(self, rules=DEFAULT_TEXT):
        return {family["name"]: family for family in self.report(rules).to_json()["families"]}

    def only_family(self, rules=DEFAULT_TEXT):
        [family] = self.families(rules).values()
        return family


@pytest.fixture
def reporter(machine):
    return Reporter(machine)
