"""Config files, as operators keep and editors save them."""

from dataclasses import replace
from pathlib import Path

import pytest

from kaon.errors import KaonError
from kaon.server import config
from kaon.settings import Settings

TIDY = """\
[DEFAULT]
dns_domain = cloud.example.
[ml2]
type_drivers = geneve,vlan,flat
tenant_network_types = vlan,geneve
[ml2_type_vlan]
network_vlan_ranges = a:100:199,a:300:399,b
[kaon]
shared_range_fallback = false
"""
MEANT = Settings(
    dns_domain="cloud.example.",
    network_types=("geneve", "vlan", "flat"),
    project_network_types=("vlan", "geneve"),
    vlan_ranges={"a": ((100, 199), (300, 399)), "b": ()},
    shared_range_fallback=False,
)
SAVED = {
    "tidy": TIDY,
    "byte order mark": f"\ufeff{TIDY}",
    "CRLF": TIDY.replace("\n", "\r\n"),
    "no last newline": TIDY.rstrip(),
    "comments": TIDY.replace("\n", "\n\n# vni_ranges = 1:2\n; é\n"),
    "comments after values": TIDY.replace("\n", "  # why\n"),
    "double quotes": TIDY.replace("geneve,vlan,flat", '"geneve,vlan,flat"'),
    "single quotes": TIDY.replace("false", "'false'"),
    "no spaces": TIDY.replace(" = ", "="),
    "more spaces": TIDY.replace(" = ", "\t=  ").replace(",", " , ").replace("\n", " \t\n"),
    "indented": TIDY.replace("\n", "\n  ").replace("  [", "["),
    "continuation lines": TIDY.replace(",", ",\n    "),
    "trailing comma": TIDY.replace(",b", ",b,"),
    "other case": TIDY.replace("false", "False").replace("[ml2]", "[ML2]"),
    "newer option name": TIDY.replace("tenant_", "project_"),
    "domain without a dot": TIDY.replace("example.", "example"),
    "flat for projects": TIDY.replace("= vlan,geneve", "= flat,vlan,geneve,local"),
    "blank of an unused type": f"{TIDY}[ml2_type_vxlan]\nvni_ranges = MIN:MAX\n",
    "odd numbers": TIDY.replace("100:199", " +0100 : 1_99"),
    "type local": TIDY.replace("geneve,vlan", "local,geneve,vlan"),
    "section twice": f"[kaon]\nshared_range_fallback = true\n{TIDY}",
    "colons": TIDY.replace(" = ", ": "),
    "quotes and a comment": TIDY.replace("= false", '= "false"  ; "true" once'),
    "quotes on the first line": TIDY.replace("geneve,vlan,flat", '"geneve,"\n\tvlan,flat'),
    "references": TIDY.replace("cloud.example.", "${ml2.site}.example.\nlow = 100")
    .replace("a:100", "a:$low")
    .replace("[ml2]", "[ml2]\nsite = $name\nname = cloud"),
    "overridden mistake": f"[ml2_type_vlan]\nnetwork_vlan_ranges = a:9:1\n{TIDY}",
    "older name last": TIDY.replace("tenant_", "project_") + "[ml2]\ntenant_network_types = vlan",
    "section in two cases": f"[ML2]\n[ml2]\ntype_drivers = gre\n{TIDY.replace('[ml2]', '[ML2]')}",
    "empty value": f"{TIDY}[quotas]\nquota_port =\n",
}
DOUBLING = "".join(f"a{n} = $a{n + 1}$a{n + 1} {'x' * 99}\n" for n in range(30))


@pytest.fixture
def load(tmp_path):
    def load(*texts):
        paths = [tmp_path / f"{n}.ini" for n in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return config.load(paths)

    return load


@pytest.mark.parametrize("way", SAVED)
def test_a_file_means_the_same_however_it_is_saved(load, way):
    settings, notes = load(SAVED[way])
    assert settings == MEANT
    assert notes == [] or way == "references"


def test_later_files_win_option_by_option(load):
    first = f"{TIDY}[quotas]\nquota_port = 1\nquota_network = 2"
    second = "[ml2]\nproject_network_types = geneve\n[quotas]\nquota_port = 3"
    quotas = {"port": 3, "network": 2}
    assert load(first, second)[0] == replace(
        MEANT, project_network_types=("geneve",), quotas=quotas
    )


def test_a_later_file_wins_by_an_older_name_or_an_empty_value(load):
    first = "[ml2]\nproject_network_types = vlan\npath_mtu = 1400"
    assert load(first, "[ml2]\ntenant_network_types = geneve\npath_mtu =")[0] == Settings()


def test_a_directory_gives_its_conf_files_in_order_and_variables_win(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OS_QUOTAS__QUOTA_ROUTER", "7")
    (tmp_path / "d").mkdir()
    (tmp_path / "d/20.conf").write_text("[quotas]\nquota_port = 2\nquota_router = 2")
    (tmp_path / "d/10.conf").write_text("[quotas]\nquota_port = 1\nquota_network = 1")
    for stray in ("30.conf.dpkg-old", ".30.conf", "README"):
        (tmp_path / "d" / stray).write_text("not INI")
    assert config.load([Path("~/d")])[0].quotas == {"port": 2, "network": 1, "router": 7}


@pytest.mark.parametrize(
    ("written", "meant", "is_doubtful"),
    [
        ("#a;b", "#a;b", False),
        ('"a # b"', "a # b", False),
        ("' a '  # why", " a ", False),
        ("a #b", "a #b", True),
        ("a  # why", "a", True),
        ("a$$b\\$c$", "a$b$c$", False),
        ("$$$$", "$$", False),
        ("my$password$other", "my$password$other", False),
        ("$username:${DEFAULT.state_path}", "neutron:/var/lib/neutron", False),
    ],
)
def test_a_password_keeps_its_signs(load, written, meant, is_doubtful):
    settings, notes = load(f"[nova]\nauth_type=password\nusername=neutron\npassword = {written}")
    assert settings.nova["password"] == meant
    assert len(notes) == is_doubtful


def test_kaons_own_section_has_no_references(load):
    assert load("[kaon]\nmetrics_token = a$$b$host")[0].metrics_token == "a$$b$host"


def test_other_sections_do_not_inherit_from_default(load):
    assert load("[DEFAULT]\nvni_ranges = 5:6\n[ml2_type_geneve]\n")[0] == Settings()


def test_ignored_options_are_reported_without_their_values(load, tmp_path):
    text = "[DEFAULT]\nverbose = 1\nadmin_password = s3cret%$x\n[database]\nconnection = s3cret"
    assert load(text) == (
        Settings(),
        [
            f"{tmp_path}/0.ini: [DEFAULT] ignored: verbose, admin_password",
            f"{tmp_path}/0.ini: [database] ignored: connection",
        ],
    )


@pytest.mark.parametrize(
    ("section", "option", "value", "cause"),
    [
        ("ml2_type_vlan", "network_vlan_ranges", "a:1:4095", "4095 is not between 1 and 4094"),
        ("ml2_type_vlan", "network_vlan_ranges", "a:100", "MINIMUM:MAXIMUM"),
        ("ml2_type_vxlan", "vni_ranges", "1-1000", "MINIMUM:MAXIMUM"),
        ("ml2_type_geneve", "vni_ranges", "9:1", "ends before it starts"),
        ("ml2", "physical_network_mtus", "a", "not an integer"),
        ("DEFAULT", "global_physnet_mtu", "1,500", "not an integer"),
        ("DEFAULT", "base_mac", "01:00:00:00:00:00", "unicast"),
        ("quotas", "quota_port", "many", "not an integer"),
        ("kaon", "segment_range_api", "flase", "neither true nor false"),
    ],
)
def test_a_bad_value_is_named_with_its_place(load, section, option, value, cause):
    with pytest.raises(KaonError, match=cause) as refusal:
        load(f"[{section}]\n{option} = {value}\n")
    assert f"0.ini: [{section}] {option} = {value!r}" in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TIDY.encode("utf-16"), "0.ini is not UTF-8"),
        ("debug = true", "0.ini is not an INI file"),
        ("[ml2]\ntype_drivers vlan", "line +2"),
        ("#" * (2**20 + 1), "limit of 1 MiB"),
        (f"[DEFAULT]\ndebug = $a0\n{DOUBLING}", "debug refers to more than 1 MiB"),
        ("[ml2]\ntype_drivers = vlan", "geneve, but .* type_drivers does not list it"),
        ("[ml2]\nproject_network_types = vlam", "Project networks are to be vlam"),
        (
            "[ml2]\ntype_drivers = geneve\nexternal_network_type = vlan",
            "External networks are to be vlan",
        ),
    ],
    ids=[
        "UTF-16",
        "no section",
        "no equals",
        "large",
        "bomb",
        "not loaded",
        "typo",
        "external",
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(load, content, cause):
    with pytest.raises(KaonError, match=cause):
        load(content)


def test_a_file_that_is_not_ini_is_refused_without_quoting_its_secrets(load):
    with pytest.raises(KaonError) as refusal:
        load("[keystone_authtoken]\npassword s3cret\n")
    assert "s3cret" not in str(refusal.value)


def test_a_mistyped_option_gets_a_hint(load):
    _, [note] = load("[ml2_type_vlan]\nnetwork_vlan_range = physnet0:1:9")
    assert note.endswith("ignored: network_vlan_range (did you mean network_vlan_ranges?)")
