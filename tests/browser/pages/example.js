// Logs what the example's page shows once it is done.

const frame = document.body.appendChild(document.createElement("iframe"));
await new Promise((loaded) => Object.assign(frame, { onload: loaded, src: "index.html" }));
const page = frame.contentDocument;
while (page.querySelector("main").ariaBusy === "true") await new Promise((later) => setTimeout(later, 20));
console.log(page.querySelector("#status").textContent);
for (const row of page.querySelector("tbody").rows) console.log([...row.cells].map((cell) => cell.textContent).join(" "));
