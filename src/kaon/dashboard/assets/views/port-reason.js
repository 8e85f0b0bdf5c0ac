// Why a port has its status, in a sentence.

import { seesBindings } from "../api.js";
import { hostLink, portLink, topologyLink, withLinks } from "../links.js";
import { link } from "../parts.js";
import { address } from "../place.js";

/** A tone, and the sentence. */
export function reason(data) {
  const { port, router } = data;
  const [host, type] = [port["binding:host_id"], port["binding:vif_type"]];
  const { switch_setup: setup, parent_hostname: announcer } = port["binding:vif_details"] ?? {};
  if (type === "binding_failed") return ["bad", withLinks(port["binding:failure_reason"])];
  if (!port.admin_state_up) return ["warn", "The port is disabled, so it passes no traffic."];
  if (port.device_owner === "network:floatingip") return ofFloatingIp(data);
  if (setup) return ["idle", setup];
  if (port.state === "unknown") return onDeadHost(announcer || host);
  if (port.state === "reserved") {
    return ["idle", "It only keeps a service's address from being given out. No host carries it."];
  }
  const path = router?.gateway_paths?.find((each) => each.port_id === port.id && each.reason);
  if (path) return ["bad", "It is a gateway of ", topologyLink(router), ". ", path.reason];
  if (port.state === "active" && port.status !== "ACTIVE") {
    const where = announcer ? ["a port on ", hostLink(announcer)] : "another port";
    return ["good", "It is a virtual IP, and ", where, " answers for it."];
  }
  if (port.state === "active") return ["good", "It is up", host && [" on ", hostLink(host)], "."];
  if (port.device_owner.startsWith("network:router")) {
    return ["warn", "It is a router's, and is not in service. The topology shows that router."];
  }
  if (!seesBindings()) {
    return ["idle", "No host has plugged it. An admin can see whether it is bound, and why not."];
  }
  if (!host) return ["idle", "It is not bound. Nova binds it, or kaon schedule, or kaon plug."];
  return ["warn", "It is bound to ", hostLink(host), ", which has not reported it plugged."];
}

function onDeadHost(host) {
  const doubt = " has stopped reporting. The port was up then, and may or may not be now.";
  return ["warn", host ? hostLink(host) : "Its host", doubt];
}

function ofFloatingIp({ standsFor: ip }) {
  if (!ip) return ["idle", "It only holds a floating IP's address, so no host carries it."];
  const start = `It holds the floating IP ${ip.floating_ip_address}`;
  if (!ip.router_id) return ["idle", `${start}, which is not associated with a port.`];
  const target = ip.port_id
    ? portLink({ id: ip.port_id, name: ip.port_details?.name })
    : link(address("search", { search: ip.floating_ip_address }), "several ports");
  const leads = [`${start}, which leads to `, target, "."];
  if (ip.status !== "ACTIVE") return ["bad", leads, " ", ip.status_reason];
  return ip.port_details?.status === "DOWN"
    ? ["warn", leads, " That port is down."]
    : ["good", leads];
}
