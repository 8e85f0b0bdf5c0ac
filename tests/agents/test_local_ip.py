from kaon.host.agents.ovs import check_local_ip


def test_only_an_address_that_the_host_lacks_is_warned_of():
    said = []
    check_local_ip("127.0.0.1", said.append)
    assert said == []
    check_local_ip("203.0.113.77", said.append)
    assert "local_ip 203.0.113.77" in said[0]
