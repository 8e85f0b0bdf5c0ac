// Numbers and names as they are written on the page.

export function number(value) {
  return value.toLocaleString("en");
}

export function counted(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** A port that only reserves an address is neither up nor down. */
export function activeShare({ ports, active, unknown = 0, reserved = 0 }) {
  const shares = [
    ports > reserved && `${number(active)} of ${number(ports - reserved)} active`,
    unknown > 0 && `${number(unknown)} unknown`,
    reserved > 0 && `${number(reserved)} reserved`,
  ];
  return shares.filter(Boolean).join(", ") || "No ports";
}

/** For comparing whatever the case. Only by way of capitals does ß meet ss. */
export function folded(text) {
  return text.normalize().toLowerCase().toUpperCase();
}

export function rate(kbps) {
  if (!kbps) return "0";
  const [size, unit] = kbps >= 1e6 ? [1e6, "G"] : kbps >= 1e3 ? [1e3, "M"] : [1, "k"];
  return `${number(kbps / size)} ${unit}bit/s`;
}

/** It says 0% or 100% only when that is so. */
export function percent(part, whole) {
  const share = (100 * part) / whole;
  return share > 0 && share < 1 ? "<1%" : `${Math.floor(share)}%`;
}

export function nameOf(item) {
  return item.name?.trim() ? item.name : `(${item.id.slice(0, 8)})`;
}

/** Orders texts so that host2 comes before host10. */
export const compare = new Intl.Collator("en", { numeric: true }).compare;

/** The first few, and how many more there are. */
export function few(texts, most) {
  const more = texts.length > most ? ` and ${number(texts.length - most)} more` : "";
  return texts.slice(0, most).join(", ") + more;
}
