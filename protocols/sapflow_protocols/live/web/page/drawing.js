// The vertices around a case, as a tree that runs from left to right, with the other links behind it.

const ROW = 21;
const LETTER = 6.6; // pixels, at most, of an average one

function shortened(text, room) {
  const [letters, most] = [[...text], Math.max(4, Math.floor(room / LETTER))];
  const head = Math.floor((most - 1) / 2);
  return letters.length <= most ? text : [...letters.slice(0, head), "…", ...letters.slice(head + 1 - most)].join("");
}

// Each leaf has a row. Any other vertex is level with its first child, and has its name above the link.
function drawing({ vertices, links }, width) {
  const nodes = vertices.map((vertex) => ({ ...vertex, children: [] }));
  nodes.slice(1).forEach((node) => nodes[node.parent].children.push(node));
  const depth = Math.max(...nodes.map((node) => node.hops));
  const column = (width - 14) / (depth + 1);
  let bottom = 0;
  (function arrange(node) {
    node.x = 10 + node.hops * column;
    if (node.children.length && bottom && node !== nodes[node.parent].children[0]) bottom += 10;
    if (!node.children.length) node.y = 3 + (bottom += ROW);
    node.children.forEach(arrange);
    node.y ??= node.children[0].y;
  })(nodes[0]);

  const lines = links.map(([i, j]) => {
    const [a, b] = [nodes[i], nodes[j]].sort((p, q) => p.x - q.x);
    const [from, to] = a.x === b.x ? [a.x - column / 3, a.x - column / 3] : [a.x + (b.x - a.x) * 0.55, a.x + (b.x - a.x) * 0.45];
    const d = `M${a.x} ${a.y}C${from} ${a.y} ${to} ${b.y} ${b.x} ${b.y}`;
    return shape("path", { d, class: nodes[b.parent] === a ? "branch" : "across" });
  });
  const marks = nodes.map(({ vertex, label, assumed, x, y, children }, i) => {
    const room = children.length ? (column - 8) * (i ? 1 : 0.85) : width - x - 12;
    const about = `${vertex}: ${label === null ? "no label" : `${label}${assumed ? ", assumed" : ""}`}`;
    return shape(
      "a",
      { href: caseAddress(vertex), "data-key": `drawn ${vertex}`, class: `${colourOf(label)}${assumed ? " assumed" : ""}${i ? "" : " centre"}` },
      shape("title", {}, about),
      shape("circle", { cx: x, cy: y, r: i ? 5 : 7 }),
      shape("text", children.length ? { x: x - 5, y: y - 10 } : { x: x + 10, y: y + 4 }, shortened(String(vertex), room)),
    );
  });
  const labels = [...new Set(nodes.map((node) => node.label))].filter((label) => label !== null);
  const legend = [
    ...labels.map((label) => chip(label)),
    element("span", "chip unlabelled", "no label"),
    nodes.some((node) => node.assumed) && element("span", "quiet", "pale: assumed"),
  ];
  const picture = shape("svg", { width, height: bottom + 14, class: "around", role: "group", "aria-label": "What is around it" }, ...lines, ...marks);
  return [element("div", "legend", ...legend), picture];
}
