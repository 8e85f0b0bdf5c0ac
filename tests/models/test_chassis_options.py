"""A chassis's options, as deployers write them and as Neutron reads them."""

import pytest

from kaon.networking.model.chassis_options import CmsOptions, cms_options, missed_by_ovn

BANDWIDTHS = "resource_provider_bandwidths"


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("", {}),
        (" ,enable-chassis-as-gw ,,other=a:b,", {"is_gateway": True, "others": "other=a:b"}),
        ("enable-chassis-as-gw=false", {}),
        ("enable-chassis-as-extport-host", {"is_extport_host": True}),
        ("availability-zones=a: b::a:,availability-zones=c", {"zones": ("a", "b")}),
        ("availability-zones=,card-serial-number=MT21", {"card_serial_number": "MT21"}),
        (f"{BANDWIDTHS}=,resource_provider_hypervisors", {}),
        (f"{BANDWIDTHS}=br0:1:2,{BANDWIDTHS}=br0:3:4", {"offer": {BANDWIDTHS: "br0:1:2"}}),
        (
            f"{BANDWIDTHS}=br0:1:2,br1::3,rack:east",
            {"offer": {BANDWIDTHS: "br0:1:2;br1::3"}, "others": "rack:east"},
        ),
        (f"other;{BANDWIDTHS}=br0:1:2", {"offer": {BANDWIDTHS: "br0:1:2"}}),
    ],
)
def test_options(text, meaning):
    assert cms_options(text) == CmsOptions(**meaning)


@pytest.mark.parametrize(
    ("text", "missed"),
    [("a:x,b:y,", []), ("a:x, b:y,c:z", ["b"]), ("a:x,,b:y", ["b"]), ("a,b:y", ["b"])],
)
def test_mappings_that_ovn_reads_otherwise(text, missed):
    assert missed_by_ovn(text) == missed
