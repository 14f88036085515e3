// Uses the report as a reader would, and says what it sees.

export default async function () {
  const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { width: 1300, height: 800 }));
  const next = (target, event) => new Promise((resolve) => target.addEventListener(event, resolve, { once: true }));
  frame.src = "tilekiln-report.html";
  await next(frame, "load");
  const page = frame.contentWindow, seen = [], errors = [];
  page.addEventListener("error", ({ message }) => errors.push(message));
  const all = (selector) => [...page.document.querySelectorAll(selector)];
  const note = (what, selector) => seen.push(`${what}: ${all(selector).map((one) => one.textContent.trim()).join(" | ")}`);
  const press = (name) => all("button").find((button) => button.textContent === name).click();
  const visit = async (link) => {
    link.click();
    await next(page, "hashchange");
    if (all("img, i, script[src], link").length) errors.push("text has become an element");
    if (page.document.documentElement.scrollWidth > page.innerWidth) errors.push("the page is wider than the window");
  };

  note("menu", "nav a");
  note("ceilings", ".ceiling");
  note("points", "circle title");
  note("timed", "section:last-child td");
  const [roof, timed] = [".roof", ".timed"].map((selector) => all(selector)[0].getBoundingClientRect());
  seen.push(`the timed point is under the roof: ${timed.top > roof.top && timed.bottom < roof.bottom}`);

  await visit(all("nav a")[1]);
  note("title", "h1");
  const line = all(".source .line").find((one) => one.textContent.includes("onerror"));
  line.dispatchEvent(new page.MouseEvent("mouseover", { bubbles: true }));
  note("marked", ".marked");

  await visit(all("nav a")[2]);
  note("figures", ".figure strong");
  note("graph", ".graph > svg > g > text");
  seen.push(`decisions: ${all(".fusion li").length}`);
  const [source, stage] = all(".pane").map((pane) => pane.getBoundingClientRect());
  seen.push(`side by side: ${source.top === stage.top && source.right <= stage.left && stage.width > 400}`);
  const [select] = all("select");
  for (const name of ["x86-64-v2/main", "sm_80/main"]) {
    select.value = name;
    select.dispatchEvent(new page.Event("change"));
    note(name, "button");
    for (const tab of all("button").map((button) => button.textContent)) {
      press(tab);
      if (all(".stage .line").length < 10 || all(".warning").length) errors.push(`${name} has no ${tab}`);
    }
  }
  press("ptx");
  seen.push(`ptx: ${all(".stage .line").filter((one) => one.textContent.includes(".entry")).length} entries`);
  seen.push(`registers: ${all("th").some((heading) => heading.textContent === "Registers")}`);
  seen.push(`fetched: ${page.performance.getEntriesByType("resource").length}`);
  if (errors.length) throw new Error(errors.join("; "));
  return seen;
}
