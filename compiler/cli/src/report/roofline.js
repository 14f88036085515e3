// The roofline: how fast a kernel may go on a device, for its operations per byte.

/** The best rate, in GFLOP/s, that the ceilings allow at an intensity. */
const allowed = (intensity) => Math.min(data.roof.gflop_per_second, data.roof.gb_per_second * intensity);

function rooflinePoints() {
  const bounds = data.instances.map((instance, at) => {
    const x = instance.cost.flops / instance.cost.bytes;
    return { x, y: allowed(x), at, label: shortName(instance), title: `${instance.name} at ${instance.shape}: at best` };
  });
  const timed = data.timings.map(({ kernel, shape, flops, bytes, best_seconds }) => ({
    x: flops / bytes,
    y: flops / best_seconds / 1e9,
    at: data.instances.findIndex(({ name }) => name === kernel),
    label: `${shortName({ path: kernel.split("<")[0] })} ${shape}`,
    title: `${kernel} at ${shape}: measured`,
    isTimed: true,
  }));
  return [...bounds, ...timed].filter(({ x, y }) => x > 0 && y > 0 && isFinite(x) && isFinite(y));
}

/** Gives each label the nearest free line, above its point or else below. Instances of a kernel share one if they can. */
function placeLabels(points, frame) {
  const taken = points.map(({ left, top }) => ({ from: left - 6, to: left + 6, top }));
  return points.flatMap((point) => {
    const { left, top, label } = point, half = 3.6 * label.length + 3;
    const centre = Math.min(Math.max(left, frame.left + half), frame.right - half);
    if (taken.some((other) => other.label === label && Math.abs(other.left - left) < 70)) return [];
    const isFree = (line) => line > frame.top + 6 && line < frame.bottom - 6 &&
      taken.every((other) => other.to < centre - half || other.from > centre + half || Math.abs(other.top - line) >= 14);
    const steps = point.isTimed ? [18, 34, 50, -18] : [-24, -40, -56, 26, 42, 58, 74, 90];
    const line = steps.map((step) => top + step).find(isFree);
    if (line === undefined) return [];
    taken.push({ from: centre - half, to: centre + half, top: line, label, left });
    const side = Math.sign(line - top);
    return [
      svg("path", { class: "leader", d: `M${left} ${top + 6 * side}L${centre} ${line - 7 * side}` }),
      svg("text", { class: "name", x: centre, y: line + 4, "text-anchor": "middle" }, label),
    ];
  });
}

function roofline() {
  const { gb_per_second: bandwidth, gflop_per_second: peak } = data.roof, ridge = peak / bandwidth;
  const points = rooflinePoints(), frame = { left: 64, right: 944, top: 12, bottom: 372 };
  const decades = (values, below, above) =>
    [Math.floor(Math.log10(Math.min(...values) / below)), Math.ceil(Math.log10(Math.max(...values) * above))];
  const across = decades([ridge / 4, ridge * 4, ...points.map(({ x }) => x)], 1.3, 1.3);
  const up = decades([allowed(10 ** across[0]), peak, ...points.map(({ y }) => y)], 1, 2.5);
  const along = (value, [low, high], start, end) => start + ((Math.log10(value) - low) / (high - low)) * (end - start);
  const left = (x) => along(x, across, frame.left, frame.right), top = (y) => along(y, up, frame.bottom, frame.top);
  const ticks = ([low, high]) => Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
  points.forEach((point) => Object.assign(point, { left: left(point.x), top: top(point.y) }));
  const start = top(allowed(10 ** across[0])), roof = `M${frame.left} ${start}L${left(ridge)} ${top(peak)}H${frame.right}`;
  const slope = (Math.atan2(top(peak) - start, left(ridge) - frame.left) * 180) / Math.PI;
  const dot = ({ left, top, isTimed, title, x, y, at }) =>
    svg("a", { href: at >= 0 && `#${at}` }, svg("circle", { class: isTimed ? "timed" : "bound", cx: left, cy: top, r: 5 },
      svg("title", {}, `${title} ${digits(y)} GFLOP/s, with ${digits(x)} FLOP/B`)));
  return svg("svg", { class: "roofline", viewBox: "0 0 960 420", role: "img", "aria-label": "Roofline plot" },
    ticks(across).map((x) => [
      svg("path", { class: "rule", d: `M${left(x)} ${frame.top}V${frame.bottom}` }),
      svg("text", { x: left(x), y: frame.bottom + 17, "text-anchor": "middle" }, digits(x)),
    ]),
    ticks(up).map((y) => [
      svg("path", { class: "rule", d: `M${frame.left} ${top(y)}H${frame.right}` }),
      svg("text", { x: frame.left - 8, y: top(y) + 4, "text-anchor": "end" }, digits(y)),
    ]),
    svg("path", { class: "under", d: `${roof}V${frame.bottom}H${frame.left}z` }),
    svg("path", { class: "roof", d: roof }),
    svg("text", { class: "ceiling", transform: `translate(${frame.left} ${start}) rotate(${slope})`, x: 12, y: -8 },
      `${digits(bandwidth)} GB/s`),
    svg("text", { class: "ceiling", x: frame.right - 6, y: top(peak) + 20, "text-anchor": "end" }, `${digits(peak)} GFLOP/s`),
    svg("text", { x: (frame.left + frame.right) / 2, y: 412, "text-anchor": "middle" }, "operations per byte"),
    svg("text", { transform: `translate(12 ${(frame.top + frame.bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, "GFLOP/s"),
    placeLabels(points, frame),
    points.map(dot));
}
