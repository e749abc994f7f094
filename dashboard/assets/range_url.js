export function withRange(url, startMs, endMs) {
  const ranged = new URL(url, location.href);
  const spell = (ms) => new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");
  ranged.searchParams.delete("window");
  ranged.searchParams.set("start", spell(startMs));
  ranged.searchParams.set("end", spell(endMs));
  return ranged.pathname + ranged.search.replaceAll("%3A", ":");
}
