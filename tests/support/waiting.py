import time


def eventually(probe, seconds=20, what=None):
    """Poll until `probe` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or probe}"
        time.sleep(0.02)
    return result
