// The pages: an overview, and one for each instance, whose number stands after the `#` of the address.

const spaced = (shape) => shape.replaceAll(",", ", ");
const intensityOf = ({ flops, bytes }) => (bytes > 0 ? flops / bytes : Infinity);
const boundOf = (cost) => (allowed(intensityOf(cost)) < data.roof.gflop_per_second ? "memory" : "arithmetic");
const leastSeconds = ({ flops, bytes }) => Math.max(flops / data.roof.gflop_per_second, bytes / data.roof.gb_per_second) / 1e9;
const roughly = (cost, text) => (cost.approximate ? `≈ ${text}` : text);

function overview() {
  const { device, software } = data.roof, { instances, timings } = data;
  const kernels = new Set(instances.map(({ path }) => path)).size;
  const artifacts = instances.reduce((sum, one) => sum + one.artifacts.length, 0);
  const rows = instances.map((one, at) => ({
    cells: [
      html("a", { href: `#${at}` }, shortName(one)), one.label, spaced(one.shape),
      roughly(one.cost, scaled(one.cost.flops, "FLOP")), roughly(one.cost, scaled(one.cost.bytes, "B")),
      one.cost.bytes > 0 && digits(intensityOf(one.cost)), boundOf(one.cost), scaled(leastSeconds(one.cost), "s"), `${one.grids[1]}`,
    ],
  }));
  const times = timings.map((one) => ({
    cells: [one.kernel, spaced(one.shape), scaled(one.best_seconds, "s"), `${Math.round((100 * leastSeconds(one)) / one.best_seconds)}%`],
  }));
  return [
    html("header", {}, html("h1", {}, data.title),
      html("p", { class: "remark" }, [plural(kernels, "kernel"), plural(instances.length, "instance"), plural(artifacts, "artifact")].join(", "))),
    section("Roofline", [
      `The ceilings were measured on ${device}${software ? ", which is software and says nothing of any GPU" : ""}. `,
      "A ring is the most that they allow a kernel, and is no measurement. ",
      timings.length ? "A dot is a launch that was timed." : prose("To add timed launches, pass the JSON of `tilekiln bench` to `--bench`."),
    ], html("div", { class: "card" }, roofline())),
    section("Kernels", "Work and traffic are counted from the fused IR, with each element moved at most once in a grid.",
      table(["Kernel", "Instance", "Sizes", ">Work", ">Traffic", ">FLOP/B", "Bound by", ">At best", ">Launches"], rows)),
    times.length > 0 && section("Timed launches", "", table(["Kernel", "Sizes", ">Best time", ">Of the roof"], times)),
  ];
}

function resourceRows({ artifacts }) {
  return artifacts.flatMap((artifact, number) => (artifact.grids.length ? artifact.grids : [{}]).map((grid, at) => {
    const isNew = at === 0 && artifacts[number - 1]?.target !== artifact.target, first = (cell) => at === 0 && cell;
    const facts = [`Revision ${artifact.revision}`, `Guards: ${artifact.guards.join(", ") || "none"}`];
    const numbers = ["threads", "shared_bytes", "scratch_bytes", "barriers", "registers", "spill_bytes"];
    return {
      kind: isNew ? "first" : "further",
      cells: [
        first(html("details", {}, html("summary", {}, artifact.name), facts.map((fact) => html("p", {}, fact)))),
        artifact.grids.length > 1 && `${at}`, html("code", {}, grid.tile), ...numbers.map((name) => count(grid[name] ?? null)),
        first(count(artifact.bytes)),
        first(artifact.passed_over ? html("span", { class: "reason" }, prose(artifact.passed_over)) : html("span", { class: "badge" }, "chosen")),
      ],
    };
  }));
}

function kernelPage(instance) {
  const { cost, grids: [written, fused], fusion } = instance;
  const figure = (label, value) => html("div", { class: "card figure" }, html("span", {}, label), html("strong", {}, value));
  const graph = new DOMParser().parseFromString(instance.graph, "image/svg+xml").documentElement;
  const headings = ["Artifact", ">Grid", "Tile", ">Threads", ">Shared", ">Scratch", ">Barriers", ">Registers", ">Spills", ">Code", "At these sizes"];
  return [
    html("header", {}, html("h1", {}, instance.path, instance.label && html("span", { class: "label" }, instance.label)),
      html("p", { class: "signature" }, coloured(instance.parameters))),
    html("div", { class: "figures" },
      figure("Sizes", spaced(instance.shape) || "static"),
      figure("Work", roughly(cost, scaled(cost.flops, "FLOP"))),
      figure("Traffic", roughly(cost, scaled(cost.bytes, "B"))),
      figure("Bound by", boundOf(cost)),
      figure("Launches", written === fused ? `${fused}` : `${fused}, of ${plural(written, "grid")}`)),
    section("Source and stages", "Point at a line to mark its partners, and click it to go to them.", codeView(instance)),
    section("Fusion", written < 2 && "There is nothing to fuse.", html("div", { class: "fusion" },
      html("div", { class: "card graph" }, graph),
      fusion.length > 0 && html("ol", {}, fusion.map((decision) => html("li", {}, prose(decision)))))),
    section("Resources", "Sizes are in bytes. The choice is that of a typical machine of each rung, on dense tensors.",
      table(headings, resourceRows(instance)), instance.absent.map((reason) => html("p", { class: "warning" }, prose(reason)))),
  ];
}

function navigation(current) {
  const link = (at, kind, text) => html("a", { href: `#${at}`, class: kind, "aria-current": at === current && "page" }, text);
  return html("nav", {}, html("div", { class: "brand" }, "tilekiln"), link("", "kernel", "Overview"),
    data.instances.map((instance, at) => {
      if (!instance.label) return link(at, "kernel", shortName(instance));
      const isFirst = data.instances[at - 1]?.path !== instance.path;
      return [isFirst && html("div", { class: "group" }, shortName(instance)), link(at, "instance", instance.label)];
    }));
}

function draw() {
  const at = /^#\d+$/.test(location.hash) ? Number(location.hash.slice(1)) : "", instance = data.instances[at];
  const scrolled = document.querySelector("nav")?.scrollTop ?? 0, menu = navigation(instance ? at : "");
  document.title = `${instance?.name ?? data.title} - tilekiln`;
  document.querySelector(".page")?.remove();
  document.body.append(html("div", { class: "page" }, menu, html("main", {}, instance ? kernelPage(instance) : overview())));
  menu.scrollTop = scrolled;
  scrollTo(0, 0);
}

addEventListener("hashchange", draw);
draw();
