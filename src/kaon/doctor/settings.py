"""What the server's config files ask for in vain."""

from collections.abc import Iterator

from kaon import ini
from kaon.doctor.findings import WARNING, Check, Finding, Subject, shell
from kaon.settings import Settings

CHECK: Check = "setting-unhonoured"


def check(settings: Settings) -> Iterator[Finding]:
    for each in settings.differences:
        if each.source == ini.ENVIRONMENT:
            command = shell("unset", f"OS_{each.section}__{each.option}".upper())
        else:
            command = shell("grep -n -i --", each.option, each.source)
        yield Finding(
            CHECK,
            WARNING,
            Subject("option", f"[{each.section}] {each.option}"),
            str(each),
            "If the cloud can do without that, take it out, and restart the server.",
            command,
        )
