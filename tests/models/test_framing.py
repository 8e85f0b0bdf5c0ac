"""OVSDB's stream, cut anywhere, gives the messages that were sent."""

import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from kaon.ovsdb.framing import Framer

TEXT = st.text('{}[]"\\\n aé😀', max_size=6)
VALUE = st.recursive(
    st.none() | st.integers(0, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
MESSAGES = st.lists(st.dictionaries(TEXT, VALUE, max_size=3), min_size=1, max_size=4)


def encode(message, escaped):
    return json.dumps(message, ensure_ascii=escaped).encode()


@given(MESSAGES, st.booleans(), st.sampled_from([b"", b"\n", b" \r\n"]), st.data())
def test_any_chunking_gives_the_same_messages(messages, escaped, gap, data):
    stream = b"".join(encode(message, escaped) + gap for message in messages)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    framer = Framer()
    chunks = (stream[start:end] for start, end in pairwise([0, *cuts, len(stream)]))
    assert [message for chunk in chunks for message in framer.feed(chunk)] == messages


@given(MESSAGES, st.booleans())
def test_a_message_comes_out_with_its_last_byte(messages, escaped):
    framer = Framer()
    for message in messages:
        *early, last = (framer.feed(bytes([byte])) for byte in encode(message, escaped))
        assert not any(early)
        assert last == [message]
