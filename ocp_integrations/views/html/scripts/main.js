// Reads the page's data and shows the view that the address names.

// Runs come as columns. Two producers may use one id, so a link says which of them it means.
function runsFrom(columns) {
  const seen = new Map();
  return columns.id.map((id, index) => {
    const namesakes = seen.get(id) ?? 0;
    seen.set(id, namesakes + 1);
    const run = { link: `#${new URLSearchParams(namesakes ? { run: id, n: namesakes + 1 } : { run: id })}` };
    for (const name in columns) run[name] = columns[name][index];
    return run;
  });
}

const page = JSON.parse(document.getElementById("data").textContent);
page.runs = runsFrom(page.runs);

const main = document.getElementById("main");
const allRuns = page.runs.length > 1 ? overview(page) : null;
let placeInList = null;

// A batch is gzipped lines of JSON, one a run, and is unpacked only when one of its runs is opened.
async function detailsOf({ batch, offset }) {
  const packed = Uint8Array.from(atob(page.batches[batch]), (byte) => byte.charCodeAt(0));
  const unpacked = await new Response(
    new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).arrayBuffer();
  const lines = new TextDecoder().decode(unpacked.slice(offset));
  return JSON.parse(lines.slice(0, lines.indexOf("\n")));
}

function showOverview() {
  main.replaceChildren(allRuns);
  placeInList?.focused.focus({ preventScroll: true });
  scrollTo(0, placeInList?.top ?? 0);
}

async function showRun(run) {
  const address = location.hash;
  const view = runView(run, await detailsOf(run), page);
  if (address !== location.hash) return;
  if (allRuns?.isConnected) placeInList = { focused: document.activeElement, top: scrollY };
  main.replaceChildren(view);
  if (!allRuns) return;
  scrollTo(0, 0);
  view.querySelector("h1").focus({ preventScroll: true });
}

function route() {
  const run = allRuns ? page.runs.find((each) => each.link === location.hash) : page.runs[0];
  document.title = `${run?.id ?? counted(page.runs.length, "run")} · ocp view`;
  return run ? showRun(run) : showOverview();
}

function setUpTheme() {
  const toggle = document.getElementById("theme");
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  const other = () => ((dataset.theme ? dataset.theme === "dark" : systemIsDark.matches) ? "light" : "dark");
  const label = () => (toggle.textContent = `Switch to ${other()}`);
  toggle.addEventListener("click", () => {
    dataset.theme = other();
    label();
  });
  systemIsDark.addEventListener("change", label);
  label();
}

document.body.classList.toggle("embedded", page.embedded === true);
history.scrollRestoration = "manual";
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && allRuns && !allRuns.isConnected) location.hash = "";
});
setUpTheme();
route();
