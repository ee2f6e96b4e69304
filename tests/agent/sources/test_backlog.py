from oddwatch.sources.backlog import MOST_BYTES, MOST_MESSAGES, Backlog


def shed(flood, regulars):
    quiet = [("quiet", b"%d" % number, 0.0, False) for number in range(1000)]
    backlog = Backlog()
    backlog.add(quiet[:500] + flood + quiet[500:])
    assert backlog.full
    lost = backlog.shed({"quiet", *regulars})
    assert backlog.size <= MOST_BYTES / 4
    assert len(backlog.messages) + lost.total() == len(flood) + len(quiet)
    kept = list(backlog.messages)
    assert [message for message in kept if message[0] == "quiet"] == quiet
    return kept, lost


def test_a_flooding_topic_loses_its_oldest_messages():
    kept, lost = shed([("loud", b"%d" % number, 0.0, False) for number in range(MOST_MESSAGES)], {"loud"})
    assert set(lost) == {"loud"}
    assert ("loud", b"%d" % (MOST_MESSAGES - 1), 0.0, False) in kept


def test_a_flood_of_new_topics_shares_one_share():
    _, lost = shed([(f"new/{number}", b"1", 0.0, False) for number in range(MOST_MESSAGES)], ())
    assert set(lost) == {None}


def test_a_few_large_messages_count_by_their_size():
    _, lost = shed([("camera", bytes(60_000), 0.0, False)] * 500, {"camera"})
    assert set(lost) == {"camera"}


def test_a_round_takes_few_large_messages():
    backlog = Backlog()
    backlog.add([("camera", bytes(60_000), 0.0, False)] * 300)
    assert 0 < len(backlog.take(8000)) < 20
