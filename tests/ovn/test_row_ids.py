from uuid import UUID, uuid5

from hypothesis import given
from hypothesis import strategies as st

from kaon.ovn.rows import uuid_of

# Another would replace every row of a running cloud.
NAMESPACE = UUID("0c6f5d0e-7b0b-4c57-9d3e-6b616f6e2d31")


@given(st.text())
def test_a_rows_uuid_is_of_version_5(key):
    assert uuid_of("ACL", key) == str(uuid5(NAMESPACE, f"ACL {key}"))
