"""`kaon serve`."""

import gc
from dataclasses import replace
from enum import StrEnum
from typing import Annotated, Any

import typer

from kaon.cli.options import ConfigFilesOption, StateDirOption
from kaon.errors import KaonError
from kaon.state import StateDir


class OvnMode(StrEnum):
    auto = "auto"
    managed = "managed"
    off = "off"


class AuthMode(StrEnum):
    auto = "auto"
    builtin = "builtin"
    none = "none"


def serve(
    state_dir: StateDirOption = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where to listen.", show_default="127.0.0.1:9696"),
    ] = None,
    database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="KAON_DATABASE",
            help="Such as postgresql://USER:PASSWORD@HOST/DATABASE.",
            show_default="SQLite in the state directory",
        ),
    ] = None,
    config_file: ConfigFilesOption = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=256, help="API processes.", show_default="1"),
    ] = None,
    auth: Annotated[
        AuthMode | None,
        typer.Option(
            help="auto uses the Keystone that a config file names, else Kaon's own tokens.",
            show_default="auto",
        ),
    ] = None,
    allow_remote_noauth: Annotated[
        bool,
        typer.Option("--allow-remote-noauth", help="Let --auth none listen beyond loopback."),
    ] = False,
    ovn: Annotated[
        OvnMode,
        typer.Option(help="auto uses the OVN that is named, else runs one if it is installed."),
    ] = OvnMode.auto,
    ovn_nb: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The northbound database of your own OVN.")
    ] = None,
    ovn_sb: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Its southbound database.")
    ] = None,
    ovn_listen: Annotated[
        str | None,
        typer.Option(metavar="IP:PORT", help="Offer hosts the managed OVN over TLS: 0.0.0.0:6642."),
    ] = None,
    tls_cert: Annotated[
        str | None, typer.Option(metavar="PEM", help="Serve HTTPS with this certificate chain.")
    ] = None,
    tls_key: Annotated[
        str | None, typer.Option(metavar="PEM", help="Its private key, if in another file.")
    ] = None,
    tls_ca: Annotated[
        str | None,
        typer.Option(metavar="PEM", help="Its private authority, for openrc and clouds.yaml."),
    ] = None,
) -> None:
    """Serve the API, and keep OVN in step with it."""
    gc.disable()  # imports make much and drop little; `serve` turns it on again
    from kaon.server import config, listener, ovn_listener
    from kaon.server.serve import serve

    if (ovn_nb or ovn_sb) and ovn is not OvnMode.auto:
        raise KaonError(
            f"--ovn {ovn} contradicts --ovn-nb and --ovn-sb. Leave out one or the other."
        )
    settings, ignored = config.load(config_file or [])
    for note in ignored:
        typer.echo(note, err=True)
    host, port = listener.parse(listen) if listen else (None, None)
    flags: dict[str, Any] = {
        "bind_host": host,
        "bind_port": port,
        "database": database,
        "workers": workers,
        "auth": auth and auth.value,
        "allow_remote_noauth": allow_remote_noauth or None,
        "ovn_northbound": ovn_nb,
        "ovn_southbound": ovn_sb,
        "use_tls": True if tls_cert or tls_key or tls_ca else None,
        "tls_certificate": tls_cert,
        "tls_key": tls_key,
        "tls_authority": tls_ca,
        "ovn_listen": None if ovn_listen is None else ovn_listener.parse(ovn_listen),
    }
    settings = replace(settings, **{name: v for name, v in flags.items() if v is not None})
    serve(StateDir.locate(state_dir), settings, ovn, typer.echo)
