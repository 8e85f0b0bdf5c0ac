"""Ansible loads this. It prints one line for each node, as that node ends."""

import json
import re
from typing import Any

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "kaon_outcomes"

    def v2_runner_on_ok(self, result: Any) -> None:
        if outcome := result.result.get("ansible_facts", {}).get("kaon_outcome"):
            _print(result, *outcome)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        _print(result, "failed", f"{result.task.name}: {_cause(result)}")

    def v2_runner_on_unreachable(self, result: Any) -> None:
        _print(result, "unreachable", _cause(result))


def _cause(result: Any) -> str:
    said = (str(result.result.get(key) or "").strip() for key in ("stderr", "stdout", "msg"))
    text = next(filter(None, said), "")
    # In os-net-config's log, the first errors name the cause and the rest is its aftermath.
    errors = re.findall(r" ERROR \S+ (.*)", text)
    return " ".join(("; ".join(errors)[:400] or text[-400:]).split())


def _print(result: Any, state: str, detail: str) -> None:
    print("kaon", json.dumps([result.host.name, state, detail]), flush=True)
