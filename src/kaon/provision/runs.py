"""The three commands: read the file and the cloud, check everything, and only then write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from kaon.errors import KaonError
from kaon.provision import document, environment, files, network_file, networks, node_file, vips
from kaon.provision.inventory import Inventory
from kaon.provision.mistakes import Mistakes
from kaon.provision.nodes import Deployment
from kaon.provision.plan import Plan
from kaon.provision.site import Site
from kaon.remote.cloud import Cloud, Json
from kaon.remote.ironic import Ironic

if TYPE_CHECKING:
    from kaon.provision.nic_config import NodeConfig, Renderer

INVENTORY = "tripleo-ansible-inventory.yaml"

Connect = Callable[[], Cloud]


@dataclass
class Run:
    """A file that has passed every check. So far, nothing has been written."""

    mistakes: Mistakes
    plan: Plan
    environment: Path | None = None
    outputs: dict[Path, Callable[[], str]] = field(default_factory=dict)
    renderer: "Renderer | None" = None
    working_dir: Path = Path()
    configs: list["NodeConfig"] = field(default_factory=list)

    def carry_out(self, concurrency: int) -> None:
        self.plan.carry_out(concurrency)
        for path, text in self.outputs.items():
            files.write(path, text())
        if self.renderer:
            self.configs = self.renderer.write(self.working_dir)

    def written(self) -> list[Path]:
        return [*self.outputs, *([self.working_dir / files.NODES_FOLDER] if self.configs else [])]


@dataclass(frozen=True)
class Source:
    path: Path
    connect: Connect
    output: Path | None
    templates: str

    def networks(self) -> Run:
        with self._checking() as mistakes:
            wanted = network_file.read(mistakes)
            site = self._site()
            plan = networks.plan(site, wanted, mistakes)

        def deployed() -> Json:
            after = Site(site.cloud)
            return environment.of_networks((after.named(n.name)[0] for n in wanted), self.templates)

        return self._run(mistakes, plan, deployed)

    def vips(self, stack: str) -> Run:
        with self._checking() as mistakes:
            entries = vips.read(mistakes)
            site = self._site()
            plan, claims = vips.plan(site, stack, entries, mistakes)
        return self._run(mistakes, plan, lambda: environment.of_vips(site, claims, self.templates))

    def nodes(self, options: "NodeOptions") -> Run:
        with self._checking() as mistakes:
            deployment = self._deployment(options, mistakes)
            site, roles = deployment.site, deployment.roles
            plan, members = deployment.plan()
            inventory = Inventory(site, options.stack, members, options.ssh_user)
            inventory.check_routes(mistakes)
            renderer = None
            if options.render:
                from kaon.provision.nic_config import Renderer  # Jinja is slow to import

                renderer = Renderer(inventory, self.path)
                renderer.check(mistakes)
        run = self._run(
            mistakes, plan, lambda: environment.of_nodes(site, roles, members, self.templates)
        )
        paths = [*run.outputs, options.working_dir / INVENTORY]
        files.check_writable(paths, self.path)
        run.outputs[paths[-1]] = lambda: document.dump(inventory.document(), for_ansible=True)
        run.renderer, run.working_dir = renderer, options.working_dir
        return run

    def release(self, options: "NodeOptions", *, everything: bool) -> Run:
        with self._checking() as mistakes:
            plan = self._deployment(options, mistakes).plan_release(everything=everything)
        if plan.changes and (options.working_dir / INVENTORY).exists():
            mistakes.warn(
                0,
                f"{INVENTORY} and the other output files are not rewritten. Once the released"
                " nodes are out of this file or `provisioned: false`, run `kaon provision nodes`"
                f" again, and remove their folders from {files.NODES_FOLDER}.",
            )
        return Run(mistakes, plan)

    @contextmanager
    def _checking(self) -> Iterator[Mistakes]:
        """The file's own mistakes are reported even if the cloud cannot be reached."""
        mistakes = Mistakes(self.path)
        try:
            yield mistakes
        except KaonError:
            mistakes.check()
            raise
        mistakes.check()

    def _site(self) -> Site:
        cloud = self.connect()
        cloud.require_admin()
        return Site(cloud)

    def _deployment(self, options: "NodeOptions", mistakes: Mistakes) -> Deployment:
        entries = node_file.read(mistakes)
        site = self._site()
        ironic = Ironic.of(site.cloud, options.ironic_url, options.timeout)
        return Deployment.of(site, ironic, options.stack, entries, mistakes)

    def _run(self, mistakes: Mistakes, plan: Plan, content: Callable[[], Json]) -> Run:
        outputs = {self.output: lambda: document.dump(content())} if self.output else {}
        files.check_writable(outputs, self.path)
        return Run(mistakes, plan, self.output, outputs)


@dataclass(frozen=True)
class NodeOptions:
    stack: str
    working_dir: Path
    ssh_user: str
    ironic_url: str | None
    timeout: int
    render: bool
