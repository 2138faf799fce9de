import pytest

from broker.errors import BrokerError
from broker.threads.desk import MAX_ITEMS, MAX_NOTE_CHARACTERS, Desk


def test_an_id_is_never_used_again():
    desk = Desk()
    desk.remove_note(str(desk.add_note("first", "agent", 0).id))
    assert Desk.load(desk.dump()).add_card("second", "todo", "agent", 0).id == 2


@pytest.mark.parametrize(("count", "size"), [(MAX_ITEMS + 1, 1), (40, MAX_NOTE_CHARACTERS)])
def test_past_the_limits_nothing_is_stored(count, size):
    desk = Desk()
    for _ in range(count):
        desk.add_note("x" * size, "agent", 0)
    with pytest.raises(BrokerError, match="at most"):
        desk.dump()


@pytest.mark.parametrize("text", [" \n", "x" * (MAX_NOTE_CHARACTERS + 1)], ids=["blank", "long"])
def test_a_bad_note_is_refused(text):
    with pytest.raises(BrokerError, match="note is"):
        Desk().add_note(text, "agent", 0)
