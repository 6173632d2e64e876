// Shows the groups of a scan: its objects, and the rest of each class. Names only ever become text.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const column = (rows, axis) => rows.filter((_, at) => at % 3 === axis);

const points = unpack(data.points, Float32Array);
const [x, y, z] = [0, 1, 2].map((axis) => column(points, axis));
const faces = unpack(data.faces, Uint16Array);
const ownColors = data.colors && unpack(data.colors, Uint8Array);
const vertexGroups = unpack(data.vertexGroups, Uint32Array);
const faceGroups = unpack(data.faceGroups, Uint32Array);
const groups = data.groups;
const [view, paint, storey] = ["view", "paint", "storey"].map(byId);

const hidden = new Set();
let picked = [];
let drawn = []; // for a cloud, the vertex of each drawn point

function colorOf(vertex) {
  const group = groups[vertexGroups[vertex]];
  const color = group.colors[paint.value] ?? Array.from(ownColors.subarray(3 * vertex, 3 * vertex + 3));
  const isFaded = picked.length && !group.isPicked;
  return `rgb(${isFaded ? color.map((part) => Math.round(0.25 * part + 185)) : color})`;
}

function scanTrace() {
  const vertices = Array.from(x.keys());
  if (!faces.length) {
    drawn = vertices.filter((vertex) => !hidden.has(groups[vertexGroups[vertex]]));
    const [xs, ys, zs] = [x, y, z].map((axis) => drawn.map((vertex) => axis[vertex]));
    const marker = { size: 1.4, symbol: "square", color: drawn.map(colorOf) };
    return { type: "scatter3d", mode: "markers", x: xs, y: ys, z: zs, marker, hoverinfo: "none" };
  }
  const shown = faces.filter((_, at) => !hidden.has(groups[faceGroups[Math.floor(at / 3)]]));
  const [i, j, k] = [0, 1, 2].map((corner) => column(shown, corner));
  return {
    type: "mesh3d", x, y, z, i, j, k, vertexcolor: vertices.map(colorOf), hoverinfo: "none",
    visible: shown.length > 0,
    lighting: { ambient: 0.74, diffuse: 0.36, specular: 0, fresnel: 0, facenormalsepsilon: 0, vertexnormalsepsilon: 0 },
  };
}

function boxTrace() {
  const edges = picked.filter((group) => !hidden.has(group)).flatMap((group) => group.edges ?? []);
  const [xs, ys, zs] = [0, 1, 2].map((axis) => edges.flatMap(([a, b]) => [a[axis], b[axis], null]));
  const line = { color: "#222", width: 3 };
  return { type: "scatter3d", mode: "lines", x: xs, y: ys, z: zs, line, hoverinfo: "skip" };
}

// A few outliers must not shrink the view. Plotly cuts the scan off cleanly at these ranges.
const extents = [x, y, z].map((axis) => {
  const sorted = axis.slice().sort();
  const skipped = Math.floor(sorted.length / 1000);
  const [low, high] = [sorted[skipped], sorted.at(-1 - skipped)];
  const margin = 0.05 * (high - low) + 0.01;
  return [low - margin, high + margin];
});

function draw() {
  const ranges = [extents[0], extents[1], data.storeys[storey.value] ?? extents[2]];
  const sides = ranges.map(([low, high]) => high - low);
  const [xaxis, yaxis, zaxis] = ranges.map((range) => ({ range, visible: false, showspikes: false }));
  const [a, b, c] = sides.map((side) => (1.9 * side) / Math.hypot(...sides));
  const camera = view._fullLayout?.scene._scene?.getCamera() ?? { eye: { x: 0.55, y: -1.1, z: 1.65 } };
  const scene = { xaxis, yaxis, zaxis, camera, aspectmode: "manual", aspectratio: { x: a, y: b, z: c } };
  for (const group of groups) {
    group.row?.classList.toggle("picked", group.isPicked);
    if (group.row) group.row.firstChild.checked = !hidden.has(group);
  }
  const layout = { scene, margin: { l: 0, r: 0, t: 0, b: 0 }, showlegend: false };
  const config = { displayModeBar: false, responsive: true, plotGlPixelRatio: devicePixelRatio };
  return Plotly.react(view, [scanTrace(), boxTrace()], layout, config);
}

function describe(chosen) {
  if (!chosen.length) return "Nothing is picked\nDrag to turn, scroll to zoom, and click to pick.";
  if (chosen.length > 1) return `${chosen[0].class}\nObjects: ${chosen.filter((each) => each.facts).length}`;
  const { name, facts } = chosen[0];
  if (!facts) return name;
  const size = [facts.length, facts.width, facts.height].map((side) => side.toFixed(2)).join(" × ");
  const confidence = facts.confidence === null ? "" : `\nConfidence ${Math.round(100 * facts.confidence)}%`;
  return `${name}\n${size} m${confidence}`;
}

// Picking the same again lets go of it.
function pick(chosen) {
  const isSame = chosen.length === picked.length && chosen.every((group) => group.isPicked);
  picked = isSame ? [] : chosen;
  for (const group of groups) group.isPicked = false;
  for (const group of picked) group.isPicked = true;
  byId("picked").textContent = describe(picked);
  return draw();
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addRow(parent, name, color, members) {
  const row = add(parent, "div", { className: "row" });
  const box = add(row, "input", { type: "checkbox", checked: true, ariaLabel: `Show ${name}` });
  box.onchange = () => {
    for (const group of members) box.checked ? hidden.delete(group) : hidden.add(group);
    draw();
  };
  add(row, "i").style.background = `rgb(${color})`;
  add(row, "button", { textContent: name, onclick: () => pick(members) });
  return row;
}

for (const name of new Set(groups.map((group) => group.class).sort())) {
  const members = groups.filter((group) => group.class === name);
  const objects = members.filter((group) => group.facts);
  addRow(byId("list"), name, members[0].colors.classes, members);
  if (!objects.length) continue;
  const details = add(byId("list"), "details");
  add(details, "summary", { textContent: objects.length > 1 ? `${objects.length} objects` : "1 object" });
  for (const group of objects) group.row = addRow(details, group.name, group.colors.instances, [group]);
}

paint.add(new Option("Classes", "classes"));
if (groups.some((group) => group.facts)) paint.add(new Option("Objects", "instances"));
if (ownColors) paint.add(new Option("The scan's own", "scan"));
paint.value = data.paint;
paint.value ||= "classes";
data.storeys.forEach((_, number, all) => {
  storey.add(new Option(all.length > 1 ? `Storey ${number + 1}` : "Without the ceiling", number));
});
storey.add(new Option("Everything", "all"));
paint.onchange = storey.onchange = draw;

// Plotly reports a click when the button goes down, so a drag would pick too. Its hover does not.
let hovered, pressed;
view.addEventListener("pointerdown", (event) => (pressed = event), true);
view.addEventListener("pointerup", (event) => {
  if (Math.hypot(event.x - pressed.x, event.y - pressed.y) < 4) pick(hovered ? [hovered] : []);
}, true);

pick([]).then(() => {
  view.on("plotly_hover", ({ points: [{ pointNumber }] }) => {
    hovered = groups[vertexGroups[faces.length ? pointNumber : drawn[pointNumber]]];
    view.title = hovered?.name ?? "";
  });
  view.on("plotly_unhover", () => {
    hovered = undefined;
    view.title = "";
  });
  document.body.dataset.ready = "true";
});
