import os

from broker.notices import tell


def test_a_notice_is_one_printable_line_and_needs_no_reader(capfd):
    outlet, inlet = os.pipe()
    tell("one\n\x1b[2J", inlet)
    assert os.read(outlet, 100) == b"fb: one\\n\\x1b[2J\n"
    os.close(outlet)
    tell("two", inlet)
    os.close(inlet)
    tell("three")
    assert capfd.readouterr() == ("", "fb: three\n")
