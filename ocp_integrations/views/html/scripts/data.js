// What the file holds. `contents.py` writes it.

export const page = JSON.parse(document.getElementById("data").textContent);

async function unpacked(base64) {
  const bytes = Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function unpackedGroups(base64) {
  const groups = await unpacked(base64);
  for (const group of groups) {
    group.pool = page.pools[page.poolOfSetup[group.setup]];
    group.labels = new Map(Object.entries(group.labels));
  }
  return groups;
}

// Each listed run is a group of one. Two producers may use one id, so `namesake` counts them from 1.
export const listed = await unpackedGroups(page.listed);
for (const alike of Map.groupBy(listed, (run) => run.id).values()) {
  for (const [index, run] of alike.entries()) run.namesake = index + 1;
}

export function groupsOf(cube) {
  cube.unpacked ??= unpackedGroups(cube.groups);
  return cube.unpacked;
}

// Groups that hold every run once.
export const everything = page.cubes.length ? await groupsOf(page.cubes[0]) : listed;

export async function detailsOf({ details: [batch, position] }) {
  return (await unpacked(page.details[batch]))[position];
}

// The runs with this id, or else those whose id begins so. A continuation's id also matches.
export function runsNamed(start, namesake) {
  const having = (test) => listed.filter((run) => [run.id, ...run.laterIds].some(test));
  const exact = having((id) => id === start);
  if (exact.length) return exact.filter((run) => run.namesake === namesake);
  return having((id) => id.startsWith(start)).filter((run) => run.namesake === namesake);
}
