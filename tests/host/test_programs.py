import pytest

from kaon.host import programs


@pytest.mark.parametrize(
    ("program", "schema"),
    [
        ("bin/ovn-northd", "share/ovn/ovn-nb.ovsschema"),
        ("bin/ovn-northd", "share/ovn/ovn-sb.ovsschema"),
        ("sbin/ovs-vswitchd", "share/openvswitch/vswitch.ovsschema"),
        ("lib/openvswitch-switch/ovs-vswitchd", "share/openvswitch/vswitch.ovsschema"),
    ],
)
def test_a_schema_is_found_under_the_prefix_of_its_program(program, schema, tmp_path, monkeypatch):
    program, schema = tmp_path / "prefix" / program, tmp_path / "prefix" / schema
    for file in program, schema:
        file.parent.mkdir(parents=True)
        file.touch(0o755)
    (tmp_path / program.name).symlink_to(program)
    for folder in program.parent, tmp_path:
        monkeypatch.setenv("PATH", str(folder))
        assert programs.find(schema.name) == str(schema)
