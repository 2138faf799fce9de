"""One file of variables: previewing it, leaving references in it, and saying what it still gives away."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping

from broker.errors import BrokerError
from broker.importing import documents
from broker.importing.classifying import candidates_in
from broker.importing.entries import SCHEME, Entry
from broker.importing.projects import place_of_file
from broker.importing.recognising import is_secret
from broker.importing.references import listed
from broker.providers import Providers
from broker.scrub.scrubber import MIN_VALUE_BYTES
from cli import output
from cli.importing.batches import Batch, treatment

_REFERENCE = re.compile(SCHEME.encode() + rb"[\w.-]+")


class VariableFile:
    def __init__(self, path: str, providers: Providers, hosts: Mapping[str, list[str]], home: str) -> None:
        self.path = path
        self._real_path = os.path.realpath(path)  # A link stays one, and the file behind it is rewritten.
        self._providers = providers
        self._content = documents.content_of(self._real_path)
        self.document = documents.parse(self._content, path)
        candidates = candidates_in(self.document, providers, hosts)
        if unknown := hosts.keys() - {candidate.variable for candidate in candidates}:
            raise BrokerError(f"{path} has no value for {min(unknown)}, which --host names")
        self.batch = Batch(path, candidates, *place_of_file(path, home))
        self._other_links = os.stat(self._real_path).st_nlink - 1
        self._replaced: dict[Entry, str] = {}

    def preview(self, imported_before: Mapping[str, str]) -> None:
        """Names only: a setting's value is not shown either, in case it is a secret after all."""
        secrets = {entry: candidate for candidate in self.batch.candidates for entry in candidate.entries}
        if os.path.islink(self.path):
            output.say(f"{self.path} is a link to {self._real_path}.")
        rows = []
        for entry in self.document.entries:
            if entry is not self.document.effective[entry.variable]:
                becomes = ("ignored", "a later line sets it again")
            elif candidate := secrets.get(entry):
                becomes = treatment(candidate, imported_before)
            else:
                becomes = ("setting" if entry.reference is None else "reference", "")
            rows.append((entry.line, entry.variable, *becomes))
        if rows:
            output.table(("LINE", "VARIABLE", "BECOMES", "GOES TO"), rows)

    def warnings(self) -> Iterator[str]:
        yield from map(str, self.document.problems)
        for mark, what in (("${", "${...}"), ("`", "backticks")):
            if some := [one.variable for one in self.batch.candidates if mark in one.value]:
                yield f"stored as typed, {what} included: {listed(some)}"

    def replace(self) -> None:
        """Only once the batch is stored. An earlier line with the same value gets the reference too."""
        names = {
            (entry.variable, entry.value): name
            for candidate, name in zip(self.batch.candidates, self.batch.names, strict=True)
            for entry in candidate.entries
        }
        references = {
            entry: SCHEME + name
            for entry in self.document.entries
            if (name := names.get((entry.variable, entry.value)))
        }
        after = documents.with_values(self.document, references, self.path)
        documents.swap(self._real_path, self._content, after, private=False)
        self._replaced, self._content = references, after
        output.say(f"{self.path} now has {output.counted(len(references), 'reference')} in place of values.")

    def still_readable(self) -> Iterator[str]:
        document = self.document
        taken = {entry for candidate in self.batch.candidates for entry in candidate.entries}
        if taken and not self._replaced:
            command = f"fb secret import {shlex.quote(self.path)} --replace"
            yield f"{self.path}: {self.batch.summary}; `{command}` leaves references instead"
        overridden = [entry for entry in document.entries if entry is not document.effective[entry.variable]]
        unused = [
            str(entry.line)
            for entry in sorted([*overridden, *document.commented_out], key=lambda one: one.line)
            if entry not in self._replaced and is_secret(entry, self._providers)
        ]
        if unused:
            yield f"{self.path}, line {listed(unused)}: commented out or set again, so not imported"
        if repeating := self._lines_with_a_replaced_value():
            yield f"{self.path}, line {listed(repeating)}: repeats a value that was imported"
        if document.problems:
            lines = listed(str(problem.first) for problem in document.problems)
            yield f"{self.path}, line {lines}: could not be read, and may hold a secret"
        if self._replaced and self._other_links:
            yield f"{self.path}: another hard link to it still has the old content"
        if taken and self._is_tracked():
            yield f"{self.path}: git tracks it, so its history may hold these values; rotate them"

    def _lines_with_a_replaced_value(self) -> list[str]:
        """In a comment, say, or inside a setting. Lines count as they are now."""
        values = {entry.value.encode() for entry in self._replaced if len(entry.value) >= MIN_VALUE_BYTES}
        starts = {value[:MIN_VALUE_BYTES] for value in values}  # so that the work is linear
        lengths = set(map(len, values))
        return [
            str(number)
            for number, line in enumerate(
                _REFERENCE.sub(b"", self._content).splitlines() if values else (), 1
            )
            if any(
                line[at : at + length] in values
                for at in range(len(line))
                if line[at : at + MIN_VALUE_BYTES] in starts
                for length in lengths
            )
        ]

    def _is_tracked(self) -> bool:
        git = shutil.which("git")
        folder, name = os.path.split(self._real_path)
        # Without fsmonitor, which is a program that the repository names.
        words = [
            "-c",
            "core.fsmonitor=false",
            "--literal-pathspecs",
            "ls-files",
            "--error-unmatch",
            "--",
            name,
        ]
        return (
            git is not None and subprocess.run([git, *words], cwd=folder, capture_output=True).returncode == 0
        )
