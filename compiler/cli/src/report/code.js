// The source beside one stage of one artifact. Pointing at a line on either side marks its partners on the other.

const KEYWORDS = "kernel|temp|check|grid|for|in|if|else|while|loop|carry|yield|break|continue|return|store|scatter|" +
  "atomic|assert|over|plus|pub|fn|let|mut|var|const|unsafe|function";
const TOKENS = new RegExp(
  `(//.*)|("(?:[^"\\\\]|\\\\.)*")|(%\\w+)|\\b(${KEYWORDS})\\b|\\b([iuf](?:8|16|32|64)|bf16|bool)\\b|\\b(\\d[\\w.]*)`, "g");
const TOKEN_KINDS = ["comment", "string", "value", "keyword", "type", "literal"];

/** Past this many lines, colouring them would make the page slow. */
const MOST_COLOURED = 6000;

function coloured(text) {
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(TOKENS)) {
    parts.push(text.slice(done, match.index), html("span", { class: TOKEN_KINDS[match.slice(1).findIndex(Boolean)] }, match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, text.slice(done)];
}

const codeLine = (number, content, place) =>
  html("div", { class: "line", "data-place": place }, html("span", { class: "gutter" }, number), content);

function sourcePane({ source }) {
  if (!source.length) return html("p", { class: "remark" }, "The source was not found as it was when this was built.");
  return source.map(({ file, lines }) => [
    html("div", { class: "part" }, file),
    lines.map(([number, text], at) => [
      at > 0 && lines[at - 1][0] !== number - 1 && html("div", { class: "line gap" }),
      codeLine(number, coloured(text), `${file}:${number}`),
    ]),
  ]);
}

function stagePane(stage) {
  if (stage.error) return html("p", { class: "warning" }, prose(stage.error));
  return stage.listings.map((number) => data.listings[number]).map(({ part, code, places, from }) => {
    const lines = code.trimEnd().split("\n"), paint = lines.length > MOST_COLOURED ? (text) => text : coloured;
    return html("div", { "data-from": from.length > 0 && JSON.stringify(from) },
      html("div", { class: "part" }, `${part ?? "tile IR"}: ${plural(lines.length, "line")}`),
      lines.map((text, at) => codeLine(at + 1, paint(text), places[at])));
  });
}

/** What the reader picked last, which holds for the next kernel too. */
const picked = { artifact: "", stage: "captured" };

function codeView(instance) {
  const artifacts = instance.artifacts.filter(({ stages }) => stages);
  const [source, code] = ["source", "stage"].map((kind) => html("div", { class: `pane ${kind}` }));
  const tabs = html("div", { class: "tabs", role: "tablist" }), warning = html("div");
  let artifact = artifacts.find(({ name }) => name === picked.artifact) ?? artifacts.find((one) => !one.passed_over) ?? artifacts[0];
  const show = () => {
    const stages = artifact?.stages ?? instance.stages, stage = stages.find(({ name }) => name === picked.stage) ?? stages.at(-1);
    const codeOf = (one) => one?.listings.map((number) => data.listings[number].code).join();
    tabs.replaceChildren(...stages.map((one, at) => {
      const isSame = !one.error && codeOf(one) === codeOf(stages[at - 1]);
      const click = () => { picked.stage = one.name; show(); tabs.children[at].focus(); };
      const title = isSame && "This pass changes nothing here";
      return html("button", { role: "tab", "aria-selected": `${one === stage}`, class: isSame && "same", title, click }, one.name);
    }));
    warning.replaceChildren(artifact?.warning ? html("p", { class: "warning" }, prose(artifact.warning)) : "");
    code.replaceChildren(html("div", { class: "sheet" }, stagePane(stage)));
    code.scrollTo(0, 0);
  };
  const change = ({ target }) => { artifact = artifacts[target.selectedIndex]; picked.artifact = artifact.name; show(); };
  const options = artifacts.map((one) => html("option", { selected: one === artifact }, one.name));
  const placesAt = (target) => {
    const place = target.closest("[data-place]")?.dataset.place;
    return place ? [place] : JSON.parse(target.closest("[data-from]")?.dataset.from ?? "[]");
  };
  const mark = ({ target }) => {
    const places = new Set(placesAt(target));
    for (const line of panes.querySelectorAll("[data-place]")) line.classList.toggle("marked", places.has(line.dataset.place));
  };
  const reveal = (event) => {
    mark(event);
    const other = source.contains(event.target) ? code : source, line = other.querySelector(".marked");
    if (line && getSelection().isCollapsed) other.scrollTop = line.offsetTop - other.clientHeight / 3;
  };
  const panes = html("div", { class: "panes", mouseover: mark, click: reveal }, source, code);
  source.append(html("div", { class: "sheet" }, sourcePane(instance)));
  show();
  const select = options.length > 0 && html("select", { "aria-label": "Artifact", change }, options);
  return [html("div", { class: "bar" }, select, tabs), warning, panes];
}
