from broker.credentials.postgres.scrubbing import MessageScrubber
from broker.credentials.postgres.wire import message
from broker.scrub.scrubber import Mask

# It starts with the letter that ends every answer of an idle server.
PASSWORD, SHOWN = b"Is-the-password", b"the-placeholder"
MASK = Mask({PASSWORD: SHOWN})
ANSWER = message(b"D", b"a" + PASSWORD) + message(b"1", b"") + message(b"N", PASSWORD) + message(b"Z", b"I")


def test_an_answer_comes_whole_and_scrubbed_wherever_it_is_split():
    splits = [[ANSWER[:at], ANSWER[at:]] for at in range(len(ANSWER) + 1)]
    for pieces in (*splits, [bytes([byte]) for byte in ANSWER]):
        scrubber = MessageScrubber(lambda: MASK)
        assert b"".join(map(scrubber.feed, pieces)) == ANSWER.replace(PASSWORD, SHOWN)
        assert scrubber.count == 2


def test_what_is_held_back_says_nothing_about_a_guess():
    for size in (10, 1 << 20):
        starts = (message(b"D", bytes(size) + guess + bytes(20))[:-20] for guess in (b"Is-th", b"Xs-th"))
        right, wrong = (len(MessageScrubber(lambda: MASK).feed(start)) for start in starts)
        assert right == wrong >= size - (1 << 18)
