// Configurations as points: acceptance, with its interval, against the mean cost of a run.

const PLOT = { width: 1180, height: 300, left: 62, right: 30, top: 16, bottom: 44 };
const MOST_NUMBERED = 30;
const CAPTION = { gap: 19, width: 118, height: 32 };

// Costs that span more than a factor of 30 get a logarithmic axis.
function costAxis(costs) {
  const [least, most] = [Math.min(...costs), largest(costs)];
  if (least > 0 && most / least > 30) {
    const [low, high] = [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
    const ticks = multiples(1, high - low).map((power) => 10 ** (low + power));
    return { ticks, share: (usd) => (Math.log10(usd) - low) / (high - low), suffix: " (log scale)" };
  }
  const step = roundStep((most || 1) / 7);
  const end = (Math.floor(most / step) + 1) * step;
  return { ticks: multiples(step, end), share: (usd) => usd / end, suffix: "" };
}

function gridOf(axis, x, y) {
  const across = multiples(0.25, 1).map((rate) => [
    svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.width - PLOT.right, y1: y(rate), y2: y(rate) }),
    svg("text", { x: PLOT.left - 10, y: y(rate) + 4, "text-anchor": "end" }, percent(rate)),
  ]);
  const along = axis.ticks.map((usd) =>
    svg("text", { x: x(usd), y: y(0) + 20, "text-anchor": "middle" }, roundDollars(usd)),
  );
  const title = (text, transform) => svg("text", { transform, "text-anchor": "middle" }, text);
  return svg(
    "g",
    {},
    across,
    along,
    title(`Mean cost of a run${axis.suffix}`, `translate(${PLOT.width / 2},${PLOT.height - 4})`),
    title("Accepted", `translate(11,${y(0.5)}) rotate(-90)`),
  );
}

function pointOf(pool, x, y, numbered, choose) {
  const [cx, cy] = [x(usdOf(pool.mean)), y(pool.rate)];
  const summary = joined(
    `${pool.number}. ${pool.name}`,
    `${percent(pool.rate)} accepted`,
    `${money(pool.mean)} a run`,
  );
  return svg(
    "g",
    {
      class: `point ${isPartial(pool.mean) ? "partial" : ""}`,
      "data-tone": poolTone(pool),
      on: { click: () => choose(pool) },
    },
    svg("title", {}, summary),
    svg("line", { x1: cx, x2: cx, y1: y(pool.interval[0]), y2: y(pool.interval[1]) }),
    svg("circle", { cx, cy, r: numbered ? 12 : 5 }),
    numbered && svg("text", { x: cx, y: cy + 4 }, pool.number),
  );
}

// Each point's cost per accepted run, on whichever side covers no other point or caption.
function captionsOf(pools, x, y) {
  const centres = pools.map((pool) => [x(usdOf(pool.mean)), y(pool.rate)]);
  const taken = centres.map(([cx, cy]) => ({ left: cx - 14, right: cx + 14, cy }));
  const isFree = ({ left, right, cy }) =>
    left > PLOT.left &&
    right < PLOT.width &&
    taken.every((box) => box.right < left || box.left > right || Math.abs(box.cy - cy) > CAPTION.height);
  return pools.map((pool, index) => {
    const [cx, cy] = centres[index];
    const sides = [
      { left: cx + CAPTION.gap, right: cx + CAPTION.width, cy, at: cx + CAPTION.gap, anchor: "start" },
      { left: cx - CAPTION.width, right: cx - CAPTION.gap, cy, at: cx - CAPTION.gap, anchor: "end" },
    ];
    const side = pool.rate > 0 && sides.find(isFree);
    if (!side) return null;
    taken.push(side);
    return svg(
      "g",
      { class: "caption", transform: `translate(${side.at},${cy})`, "text-anchor": side.anchor },
      svg("text", { class: "price", y: -2 }, money(pool.perAccepted)),
      svg("text", { y: 12 }, "per accepted run"),
    );
  });
}

function scatter(pools, choose) {
  const axis = costAxis(pools.map((pool) => usdOf(pool.mean)));
  const x = (usd) => PLOT.left + axis.share(usd) * (PLOT.width - PLOT.left - PLOT.right);
  const y = (rate) => PLOT.top + (1 - rate) * (PLOT.height - PLOT.top - PLOT.bottom);
  const crowded = pools.length > MOST_NUMBERED;
  const points = new Map(
    pools.toReversed().map((pool) => [pool, pointOf(pool, x, y, !crowded || pool.cheapest, choose)]),
  );
  const attributes = {
    class: `scatter ${crowded ? "crowded" : ""}`,
    viewBox: `0 0 ${PLOT.width} ${PLOT.height}`,
    role: "img",
    "aria-label":
      "Acceptance against mean cost for each configuration. The table below has the same figures.",
  };
  return {
    element: html(
      "div",
      { class: "scroll" },
      svg(
        "svg",
        attributes,
        gridOf(axis, x, y),
        !crowded &&
          captionsOf(
            pools.toSorted((a, b) => usdOf(b.mean) - usdOf(a.mean)),
            x,
            y,
          ),
        [...points.values()],
      ),
    ),
    light: (lit) => points.forEach((point, pool) => point.classList.toggle("lit", pool === lit)),
  };
}
