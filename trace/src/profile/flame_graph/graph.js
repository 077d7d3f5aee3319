"use strict";
const searchcolor = "rgb(230,80,230)";
const byId = (id) => document.getElementById(id);
const page = document.documentElement;
const area = byId("frames");
const [firstRows, row, bottom, character, narrowest] =
  ["rows", "row", "bottom", "character", "narrowest"].map((key) => Number(area.dataset[key]));

// Each box comes before those that stand on it.
const path = [];
const boxes = [...area.children].map((group) => {
  const rect = group.querySelector("rect");
  const tip = group.firstChild.textContent;
  const first = tip.split("\n")[0];
  const depth = Number(group.dataset.depth);
  const [x, width] = ["x", "width"].map((key) => parseFloat(rect.getAttribute(key)));
  const name = first.slice(0, first.lastIndexOf(" ("));
  path[depth] = { group, rect, tip, name, depth, x, width, parent: path[depth - 1], fill: rect.getAttribute("fill") };
  return path[depth];
});
const boxOf = new Map(boxes.map((box) => [box.group, box]));
let zoomed = boxes[0];

function fitted(name, width) {
  const room = Math.floor((width - 6) / character);
  if (name.length <= room) return name;
  while (name.length > room && /^[^<(]*?::/.test(name)) name = name.slice(name.indexOf("::") + 2);
  if (room < 3) return "";
  return name.length <= room ? name : name.slice(0, room - 1) + "\u2026";
}

function label(box, x, y, width) {
  const content = fitted(box.name, width);
  let text = box.group.querySelector("text");
  if (!text && !content) return;
  text ??= box.group.appendChild(document.createElementNS(page.namespaceURI, "text"));
  Object.entries({ x, dx: 3, y: y + row - 5 }).forEach(([key, value]) => text.setAttribute(key, value));
  text.textContent = content;
}

function draw() {
  const pixels = page.getBoundingClientRect().width - 2 * area.x.baseVal.value;
  const below = new Set();
  for (let box = zoomed.parent; box; box = box.parent) below.add(box);
  const above = new Set([zoomed]);
  const deepest = zoomed === boxes[0] ? firstRows - 1 : Infinity;
  for (const box of boxes) {
    const isWide = (box.width / zoomed.width) * pixels >= narrowest;
    if (above.has(box.parent) && isWide && box.depth <= deepest) above.add(box);
  }
  const rows = [...above].reduce((most, box) => Math.max(most, box.depth + 1), firstRows);
  const growth = area.y.baseVal.value + rows * row + bottom - page.height.baseVal.value;
  page.setAttribute("height", page.height.baseVal.value + growth);
  area.setAttribute("width", pixels);
  for (const box of boxes) {
    const isShown = above.has(box) || below.has(box);
    box.group.classList.toggle("hide", !isShown);
    if (!isShown) continue;
    box.group.classList.toggle("below", below.has(box));
    const [x, width] = below.has(box) ? [0, 1] : [(box.x - zoomed.x) / zoomed.width, box.width / zoomed.width];
    const y = row * (area.dataset.hangs === "true" ? box.depth : rows - 1 - box.depth);
    Object.entries({ x: `${100 * x}%`, y, width: `${100 * width}%` }).forEach(([key, value]) => box.rect.setAttribute(key, value));
    label(box, `${100 * x}%`, y, width * pixels);
  }
  byId("unzoom").classList.toggle("hide", zoomed === boxes[0]);
  if (area.dataset.hangs !== "true") window.scrollBy(0, growth);
}

function zoom(box) {
  zoomed = box;
  draw();
}

// A box that stands on a match adds nothing to the share.
function search(pattern) {
  let matches = () => false;
  try {
    const expression = new RegExp(pattern, pattern === pattern.toLowerCase() ? "i" : "");
    if (pattern) matches = (name) => expression.test(name);
  } catch {
    matches = (name) => name.includes(pattern);
  }
  const covered = new Set();
  let share = 0;
  for (const box of boxes) {
    const isMatch = box.depth > 0 && matches(box.name);
    box.rect.setAttribute("fill", isMatch ? searchcolor : box.fill);
    if (isMatch && !covered.has(box.parent)) share += box.width;
    if (isMatch || covered.has(box.parent)) covered.add(box);
  }
  byId("matched").textContent = pattern ? `Matched: ${share.toFixed(1)}%` : "";
}

const ask = () => search(window.prompt("Search for a regular expression:") ?? "");
const boxAt = (event) => boxOf.get(event.target.closest("g"));

area.addEventListener("click", (event) => zoom(boxAt(event) ?? zoomed));
area.addEventListener("mouseover", (event) => (byId("details").textContent = boxAt(event)?.tip.replaceAll("\n", "  ") ?? ""));
byId("unzoom").addEventListener("click", () => zoom(boxes[0]));
byId("search").addEventListener("click", ask);
window.addEventListener("resize", draw);
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    search("");
    zoom(boxes[0]);
  } else if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    ask();
  }
});
page.setAttribute("width", "100%");
draw();
