"""What a test does when the machine lacks something that it needs."""

import os

import pytest


def unavailable(reason):
    """Skip on a developer's machine. Fail in CI, where a skip would go unnoticed."""
    if os.environ.get("CI", "").lower() not in ("", "0", "false"):
        pytest.fail(f"{reason}, and CI must run this test", pytrace=False)
    pytest.skip(reason)
