// How full a NIC is, for the list of NICs and for one NIC.

import { h } from "../dom.js";
import { badge, fullness, meter, quiet } from "../parts.js";
import { percent, rate } from "../words.js";

export const DIRECTIONS = ["egress", "ingress"];
const TUNNELS = "rp_tunnelled";

/** Adds its `name`, what is `left` in its tighter `direction`, its `faults` and a `tone`. */
export function judged(nic, host) {
  const room = (way) => (nic.withdrawn ? 0 : (nic[way].total_kbps ?? 0)) - nic[way].guaranteed_kbps;
  const inUse = DIRECTIONS.filter((way) => nic[way].total_kbps || nic[way].guaranteed_kbps);
  const tight = inUse.filter((way) => toneOf(nic[way]) !== "accent");
  const [direction] = (tight.length ? tight : inUse).sort((a, b) => room(a) - room(b));
  const left = direction ? room(direction) : Infinity;
  const claimsMore = DIRECTIONS.some((way) => nic[way].claimed_kbps > nic[way].guaranteed_kbps);
  const faults = [
    nic.withdrawn && ["bad", "Offer withdrawn"],
    !nic.withdrawn && left < 0 && nic.from_placement && ["bad", "Overcommitted"],
    host?.isDead && ["bad", "Dead agent"],
    claimsMore && ["warn", "Allocation missing"],
    !nic.from_placement && ["warn", "Not from Placement"],
  ].filter(Boolean);
  const tones = [...faults.map(([tone]) => tone), ...tight.map((way) => toneOf(nic[way]))];
  const tone = ["bad", "warn"].find((each) => tones.includes(each)) ?? "good";
  const name = nic.device === TUNNELS ? "Tunnels" : nic.device;
  return {
    ...nic,
    name,
    direction,
    left,
    faults,
    tone,
    isTight: nic.withdrawn || tight.length > 0,
  };
}

function toneOf({ guaranteed_kbps: used, total_kbps: total }) {
  return total === null ? "warn" : fullness(used, total);
}

export function faultBadges(nic) {
  return nic.faults.map((fault) => [" ", badge(...fault)]);
}

/** Such as "1 Gbit/s of egress left". */
export function whatIsLeft(nic) {
  if (nic.withdrawn) return "guarantees, but no offer";
  if (!nic.direction) return "nothing on offer";
  if (nic[nic.direction].total_kbps === null) return "an offer that cannot be read";
  if (nic.left < 0) return `${rate(-nic.left)} of ${nic.direction} too much`;
  return nic.left ? `${rate(nic.left)} of ${nic.direction} left` : `no ${nic.direction} left`;
}

export function use(amounts) {
  const { guaranteed_kbps: used, total_kbps: total, claimed_kbps: claimed } = amounts;
  if (total === null) return [rate(used), quiet(" of an offer that cannot be read")];
  if (!total && !used) return quiet("Not offered");
  if (!total) return h("span", { class: "bad" }, `${rate(used)}, but none is offered`);
  const tone = toneOf(amounts);
  return [
    h(
      "div",
      { class: "spread" },
      h("span", null, rate(used), quiet(` of ${rate(total)}`)),
      h("span", { class: tone === "accent" ? "quiet" : tone }, percent(used, total)),
    ),
    meter([[used, tone]], total),
    used > claimed && quiet(`${rate(used - claimed)} is held without a bound port`),
    used < claimed && quiet(`Its ports were promised ${rate(claimed)}`),
  ];
}
