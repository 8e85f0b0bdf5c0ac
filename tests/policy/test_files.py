"""Where policy files are found, what is refused, and how a rule is read."""

import errno
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from oslo_policy import policy as oslo

from kaon.errors import KaonError
from kaon.networking.api.assembly import PREFIX, RESOURCES, RULED
from kaon.networking.policy import files
from kaon.networking.policy.rulebook import Rulebook
from kaon.networking.policy.ruling import Ruling
from kaon.rest.caller import Caller
from kaon.rest.http import Api
from kaon.rest.policy import ADMIN, Target
from kaon.server import config, policy
from kaon.settings import PolicySources
from tests.api.samples import ENDPOINTS

ROUTES = [e.route for e in ENDPOINTS if e.path.startswith(PREFIX)]


@pytest.fixture(autouse=True)
def none_of_this_machines(monkeypatch, tmp_path):
    monkeypatch.setattr(policy, "USUAL_FOLDERS", (str(tmp_path / "usual"),))


def write(root, **contents):
    """Two underscores stand for a slash, and one for a dot."""
    for name, content in contents.items():
        path = root / name.replace("__", "/").replace("_", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def found(root, *configs):
    sources = config.load([root / name for name in configs])[0].policy
    return [str(path.relative_to(root)) for path in policy.find(sources)]


def book_of(root, content):
    write(root, policy_yaml=content)
    return Rulebook(files.read([root / "policy.yaml"]), PolicySources(), RULED, ROUTES)


def test_the_last_config_file_with_a_policy_beside_it_wins_and_then_the_usual_folders(tmp_path):
    write(tmp_path, a__n_conf="", b__n_conf="", c__n_conf="", usual__policy_yaml="")
    assert found(tmp_path) == []
    assert found(tmp_path, "a/n.conf") == ["usual/policy.yaml"]
    write(tmp_path, a__policy_yaml="", b__policy_yaml="")
    write(
        tmp_path,
        a__policy_d__2_yaml="",
        a__policy_d__1="",
        a__policy_d___swp="",
        a__policy_d__x__y="",
    )
    expected = ["b/policy.yaml", "a/policy.d/1", "a/policy.d/2.yaml"]
    assert found(tmp_path, "a/n.conf", "b/n.conf", "c/n.conf") == expected


def test_options_name_a_file_and_any_number_of_folders(tmp_path):
    text = f"[oslo_policy]\npolicy_file = p.json\npolicy_dirs = z\npolicy_dirs = {tmp_path}/y\n"
    write(tmp_path, n_conf=text, p_json="", z__a="", y__a="", policy_yaml="", policy_d__a="")
    assert found(tmp_path, "n.conf") == ["p.json", "z/a", "y/a"]
    assert config.load([tmp_path / "n.conf"])[1] == []


@pytest.mark.parametrize("option", ["policy_file", "policy_dirs"])
def test_what_an_option_names_must_be_there(tmp_path, option):
    write(tmp_path, n_conf=f"[oslo_policy]\n{option} = absent")
    with pytest.raises(
        KaonError, match=f"{option} names absent, which cannot be found in {tmp_path}"
    ):
        found(tmp_path, "n.conf")


def test_a_link_to_nowhere_is_no_absent_file(tmp_path):
    (tmp_path / "policy.yaml").symlink_to("gone")
    with pytest.raises(KaonError, match="Cannot read the policy file"):
        files.read(policy.find(PolicySources((tmp_path,))))


def loaded(folder):
    rules = policy.Policy(PolicySources((folder,)), database=None)
    rules.govern(Api(PREFIX, ROUTES, str))
    return rules


@pytest.mark.parametrize("code", [errno.EACCES, errno.ESTALE])
def test_a_file_that_a_reload_cannot_reach_is_not_taken_for_deleted(tmp_path, monkeypatch, code):
    def fail(_):
        raise OSError(code, os.strerror(code))

    write(tmp_path, policy_yaml="context_is_admin: role:boss")
    rules, admin = loaded(tmp_path), Caller("u", "p", frozenset({"admin"}))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "lstat", fail)  # no mode keeps root out
        rules.reload()
    assert f"{tmp_path}/policy.yaml: {os.strerror(code)}" in rules.trouble.refusal
    assert not ADMIN.allows(rules.applied_to(admin))

    (tmp_path / "policy.yaml").unlink()
    rules.reload()
    assert (rules.trouble.refusal, rules.applied_to(admin)) == ("", admin)


def test_a_file_under_an_older_name_is_named_unless_there_is_a_policy_yaml(tmp_path):
    write(tmp_path, policy_json="{}", policy_d__a="")
    assert loaded(tmp_path).trouble.unread == tmp_path / "policy.json"
    write(tmp_path, policy_yaml="")
    assert loaded(tmp_path).trouble.unread is None


def test_enforce_scope_is_named_when_it_is_off(tmp_path):
    write(tmp_path, n_conf="[oslo_policy]\nenforce_scope = False\nenforce_new_defaults = False")
    settings, [note] = config.load([tmp_path / "n.conf"])
    assert "enforce_scope has no effect" in note
    assert not settings.policy.new_defaults


def test_a_later_file_replaces_only_the_rules_that_it_has(tmp_path):
    write(tmp_path, a='{"x": "role:a", "y": "role:a"}', b="y: role:b")
    read = files.read([tmp_path / "a", tmp_path / "b"])
    assert {name: rule.text for name, rule in read.items()} == {"x": "role:a", "y": "role:b"}


@pytest.mark.parametrize(
    "content",
    [
        b'\xef\xbb\xbf# ours\r\n"create_network": "role:a and role:b or role:c"\r\n',
        '"create_network": "role:a and role:b or role:c"'.encode("utf-16"),
        "---\ncreate_network: >\n  (role:a AND role:b)\n  or role:c\n",
        '{\n  "create_network": [["role:a", "role:b"], ["role:c"]]\n}',
    ],
)
def test_a_file_means_the_same_however_it_is_saved(tmp_path, content):
    clean = book_of(tmp_path, "create_network: role:a and role:b or role:c").rules
    assert book_of(tmp_path, content).rules == clean != {}


REFUSED = {
    '"create_network": "role:a" or': "is not YAML: line 1",
    "create_network:rule:admin_only": "is no policy file",
    b"create_network: r\xf4le:a": "is not UTF-8",
    "“create_network”: “!”": "is no rule's name",
    "create_network: !": "'create_network' has no rule",
    "create_network:": "'create_network' has no rule",
    "create_network: false": "'create_network' has a rule that is not text",
    "create_network: [[1]]": "'create_network' has a list that is no rule",
    "create_network: admin_only": "create_network is malformed",
    "create_network: not admin_only": "create_network is malformed",
    "create_network: '! or'": "create_network is malformed",
    "create_network: (role:a": "create_network is malformed",
    "create_network: 'role: a'": "create_network is malformed",
    "create_network: field:networks:shared": "is not field:RESOURCE:FIELD=VALUE",
    "create_network: field:networks:name=~[": "is no regular expression",
    "create_network: rule:admins": "create_network: it refers to rule:admins, which is not defined",
    "create_network: rule:a\na: not rule:create_network": "refers to itself",
    "admin_only: http://policy.test/%(name)s": "which uses admin_only: http: would call",
    "create_network: not rol:admin": "'rol:admin' asks for something that Kaon does not know",
    "create_network: role:%(name)s": "Kaon cannot compare",
    "create_router: rule:network_owner": "create_router: it asks for the network of a router",
    "get_network: field:networks:provider:network_type=vlan": "lists cannot be narrowed",
    "get_network: field:networks:name=~a|b": "takes only a pattern such as",
    "get_rule_type: rule:shared": "get_rule_type: it asks about an object",
    "context_is_admin: rule:shared": "it asks about an object",
    "create_port:extra_dhcp_opts:opt_name: '!'": "no rules for that part",
    "kaon_repairs: '!'": "kaon_repairs: it has none of that name",
    "#" * (files.MAX_BYTES + 1): "larger than the limit",
    "create_network: " + "[" * 2000: "policy.yaml is",
    f"create_network: {'not ' * 2000}@": "create_network nests too deeply",
    "create_network: rule:r0\nr20: role:a\n"
    + "".join(
        f"r{n}: not rule:r{n + 1} or rule:r{n + 1} and role:b\n" for n in range(20)
    ): "1000 checks",
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_refusal_names_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(KaonError, match=re.escape(cause)) as refusal:
        book_of(tmp_path, content)
    assert str(tmp_path / "policy.yaml") in str(refusal.value)


def test_the_manuals_example_loads_whole(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/policy.md").read_text()
    book = book_of(tmp_path, re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    assert "create_network" in book.rules
    assert book.notes == []


def test_rules_of_absent_features_are_named_in_one_line(tmp_path):
    text = (
        "ours: role:a\ncreate_port: rule:ours\nget_vpnservice: http://a.test\ncreate_networks: '!'"
    )
    [note] = book_of(tmp_path, text).notes
    assert note.endswith("govern: get_vpnservice, create_networks (did you mean create_network?)")


CHECKS = st.sampled_from(
    [
        *("@", "!", "role:a", "role:B", "user_id:u", "user_id:v", "system_scope:all"),
        *("project_id:%(project_id)s", "user_id:%(name)s", "user_id:%(absent)s"),
        *("'x':%(name)s", "True:%(admin_state_up)s"),
    ]
)
RULES = st.recursive(
    CHECKS,
    lambda rules: st.one_of(
        st.builds("not {}".format, rules),
        st.builds("({})".format, rules),
        st.builds("{} and {}".format, rules, rules),
        st.builds("{} or {}".format, rules, rules),
    ),
    max_leaves=8,
)


@given(
    RULES,
    st.frozensets(st.sampled_from("ab")),
    st.sampled_from("pq"),
    st.sampled_from("uxy"),
    st.booleans(),
)
def test_a_rule_decides_as_it_does_in_oslo_policy(text, roles, owner, name, is_up):
    target = {"project_id": owner, "name": name, "admin_state_up": is_up}
    credentials = {"user_id": "u", "project_id": "p", "roles": list(roles), "system_scope": None}
    expected = oslo.RuleDefault("", text).check(target, credentials, SimpleNamespace())

    book = Rulebook({"delete_network": files.Written(text, "")}, PolicySources(), RESOURCES[:1], [])
    caller = Ruling(book, Caller("u", "p", roles)).caller
    rule = ADMIN.named("delete_network").in_force(caller)
    assert rule.allows(caller, Target(owner, attribute=target.get)) == expected


def test_a_token_without_a_project_passes_no_rule(tmp_path):
    caller = Ruling(book_of(tmp_path, "create_network: '@'"), Caller("u", None, frozenset())).caller
    assert not ADMIN.named("create_network").in_force(caller).allows(caller)
