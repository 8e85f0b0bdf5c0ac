"""Horizon in this process, and a user of it who goes through Django's test client."""

import json
import logging
import os
import traceback
from html.parser import HTMLParser
from types import SimpleNamespace

import django
import requests
from django.conf import settings
from django.test import Client

AJAX = {"X-Requested-With": "XMLHttpRequest"}

# The refused requests and the warnings of the step under way.
_problems = []


def start_horizon(static_folder):
    logging.captureWarnings(True)
    logging.disable()
    os.environ["DJANGO_SETTINGS_MODULE"] = "openstack_dashboard.settings"
    settings.OPENSTACK_KEYSTONE_URL = os.environ["OS_AUTH_URL"]
    settings.OPENSTACK_ENDPOINT_TYPE = "publicURL"
    settings.CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
    settings.ALLOWED_HOSTS, settings.STATIC_ROOT, settings.DEBUG = ["*"], static_folder, False
    settings.COMPRESS_ENABLED, settings.COMPRESS_PRECOMPILERS = False, ()
    django.setup()

    from openstack_dashboard.api import nova
    from openstack_dashboard.api.rest import utils

    # Some network pages name servers, and this cloud has no Nova.
    nova.server_list = lambda *_, **__: ([], False)
    nova.server_get = lambda _, server_id: SimpleNamespace(id=server_id, name="server")
    utils._RestResponse.json = None  # the test client assigns to it
    _record_problems()


def _record_problems():
    """Horizon swallows most errors, and shows an empty table."""
    from horizon import messages

    send, show = requests.Session.send, messages.add_message

    def sending(session, request, **options):
        reply = send(session, request, **options)
        if not reply.ok and "/auth/tokens" not in request.url:  # a login tries a domain's scope
            _problems.append(f"{request.method} {request.path_url}: {reply.text[:300]}")
        return reply

    def showing(request, level, message, *arguments, **options):
        if level >= logging.WARNING:
            _problems.append(f"Shown: {message}")
        return show(request, level, message, *arguments, **options)

    requests.Session.send, messages.add_message = sending, showing


class Form(HTMLParser):
    """What a browser would send for a page's form, and the errors beside its fields."""

    def __init__(self, reply):
        super().__init__()
        self.values, self.errors = {}, []
        self._select = self._textarea = None
        self._in_error = False
        self.feed(reply.content.decode())

    def handle_starttag(self, tag, attributes):
        has = dict(attributes)
        name = has.get("name")
        if tag == "input" and name and (has.get("type") != "checkbox" or "checked" in has):
            self.values[name] = has.get("value") or ("on" if "checked" in has else "")
        elif tag == "select":
            self._select = has
        elif tag == "option":
            self._offer(has.get("value") or "", "selected" in has)
        elif tag == "textarea":
            self._textarea = name
        elif "alert-danger" in (has.get("class") or ""):
            self._in_error = True

    def handle_data(self, data):
        if self._textarea:
            self.values[self._textarea], self._textarea = data.strip(), None
        elif self._in_error and data.strip():
            self.errors.append(data.strip())
            self._in_error = False

    def _offer(self, value, is_selected):
        name = self._select.get("name")
        if "multiple" in self._select:
            self.values.setdefault(name, []).extend([value] if is_selected else [])
        elif is_selected or name not in self.values:
            self.values[name] = value


class User:
    """Each step prints a line, and adds to `passed` whether it went well."""

    def __init__(self, name, password, passed):
        self._client, self._passed = Client(), passed
        self.form("/auth/login/", headers={}, username=name, password=password)

    def page(self, path):
        self._step(f"page {path}", lambda: self._client.get(path), 200)

    def form(self, path, /, headers=AJAX, **values):
        def submit():
            shown = Form(self._client.get(path, headers=headers))
            return self._client.post(path, shown.values | values)

        self._step(f"form {path}", submit, 302)

    def button(self, path, action):
        self._step(f"button {action}", lambda: self._client.post(path, {"action": action}), 302)

    def rest(self, method, path, body=None):
        """As the panels that are written in JavaScript call Horizon."""

        def call():
            data = json.dumps(body) if body else ""
            url = f"/api/neutron/{path}"
            return self._client.generic(method, url, data, "application/json", headers=AJAX)

        self._step(f"{method} {path}", call, 200, 201, 204)

    def _step(self, label, action, *statuses):
        _problems.clear()
        try:
            if (reply := action()).status_code not in statuses:
                _problems.append(f"{reply.status_code} {Form(reply).errors or reply.content[:300]}")
        except Exception:
            _problems.append(traceback.format_exc(-3))
        self._passed.append(not _problems)
        verdict = "FAILED" if _problems else "ok"
        print(f"{verdict:7}{label}", *dict.fromkeys(_problems), sep="\n       ", flush=True)
