// Shows the data that `mod.rs` puts into the page. Names and contents only ever become text nodes.

/**
 * @typedef {"added" | "removed" | "changed" | "moved" | "same"} Change
 * @typedef {{url: string, dimensions: [number, number] | null}} Picture
 * @typedef {object} Data
 * @property {string[]} sources
 * @property {[number, number]} sizes
 * @property {number} file_count
 * @property {number[]} tallies
 * @property {string[]} folders
 * @property {[number, string, string, number, number, Change, string | null][]} files
 * @property {number} duplicate_size
 * @property {[number, number, string[]][]} duplicates
 * @property {[string, Change, (Picture | null)[]][]} images
 * @property {[string, Change, string[], number][]} texts
 * @property {string[]} notes
 *
 * @typedef {object} Entry A file, or a folder with the sums of all below it.
 * @property {string} name
 * @property {string} path
 * @property {string} type For a folder, that of its largest file.
 * @property {Change} change
 * @property {string | null} from
 * @property {number} before
 * @property {number} after
 * @property {number} area The larger of its two sizes, so that a removed file shows too.
 * @property {number} churn How many bytes came or went.
 * @property {number} count
 * @property {Entry | null} parent
 * @property {Entry[] | null} children
 *
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {{title: string, isNumber: boolean, key: (file: Entry) => string | number, cell: (file: Entry) => (string | Node)[]}} Column
 */

const HUES = [255, 150, 60, 320, 200, 20, 105, 290];
const HEADER_HEIGHT = 21;
const DEEPEST = 3;
const MOST_TILES_IN_A_FOLDER = 300;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const data = /** @type {Data} */ (JSON.parse(byId("data").textContent ?? ""));
const isDiff = data.sources.length === 2;
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const changeFilter = /** @type {HTMLSelectElement} */ (byId("change"));
const byGrowth = /** @type {HTMLInputElement} */ (byId("by-growth"));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(string | Node)[]} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power && 2)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} bytes */
const signed = (bytes) => (bytes ? (bytes > 0 ? "+" : "−") : "") + size(Math.abs(bytes));
/** @param {number} bytes */
const growth = (bytes) => make("span", bytes ? (bytes > 0 ? "grew" : "shrank") : "muted", signed(bytes));
/** @param {Change} change */
const badge = (change) => make("span", `badge ${change}`, change);
/** @param {number} number */
const count = (number) => number.toLocaleString("en");

/**
 * Fills `list` a page at a time, with a button for more.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {number} pageSize
 * @param {(item: T, at: number) => HTMLElement} render
 */
function paged(list, items, pageSize, render) {
  const [section, more] = [list.closest("section"), make("button", "more")];
  section?.querySelector(".more")?.remove();
  list.replaceChildren();
  more.onclick = () => {
    const start = list.childElementCount;
    list.append(...items.slice(start, start + pageSize).map((item, at) => render(item, start + at)));
    more.textContent = `Show more (${count(items.length - list.childElementCount)} left)`;
    more.hidden = list.childElementCount === items.length;
  };
  section?.append(more);
  more.click();
}

// The tree

/** @type {Map<string, Entry>} */
const folders = new Map();

/**
 * @param {string} path
 * @returns {Entry}
 */
function folderAt(path) {
  let folder = folders.get(path);
  if (!folder) {
    const cut = path.lastIndexOf("/");
    const parent = path ? folderAt(path.slice(0, Math.max(cut, 0))) : null;
    const sums = { before: 0, after: 0, area: 0, churn: 0, count: 0 };
    folder = { name: path.slice(cut + 1), path, type: "", change: "same", from: null, ...sums, parent, children: [] };
    parent?.children?.push(folder);
    folders.set(path, folder);
  }
  return folder;
}

const files = data.files.map(([number, name, type, before, after, change, from]) => {
  const parent = folderAt(data.folders[number]);
  const path = parent.path ? `${parent.path}/${name}` : name;
  const [area, churn] = [Math.max(before, after), Math.abs(after - before)];
  /** @type {Entry} */
  const file = { name, path, type, change, from, before, after, area, churn, count: 1, parent, children: null };
  parent.children?.push(file);
  for (let folder = file.parent; folder; folder = folder.parent) {
    for (const sum of /** @type {const} */ (["before", "after", "area", "churn", "count"])) folder[sum] += file[sum];
    folder.type ||= type;
    folder.change = folder.count === 1 || folder.change === change ? change : "changed";
  }
  return file;
});
let current = folderAt("");

/** @type {Map<string, number>} */
const typeSizes = new Map();
for (const file of files) typeSizes.set(file.type, (typeSizes.get(file.type) ?? 0) + file.after);
const mainTypes = [...typeSizes].sort((a, b) => b[1] - a[1]).slice(0, HUES.length).map(([type]) => type);

// The treemap

/**
 * @param {string} name
 * @param {number} percent
 */
const tint = (name, percent) => `color-mix(in oklab, var(--${name}) ${percent}%, var(--neutral))`;

/** @param {string} type */
function typeColour(type) {
  const hue = HUES[mainTypes.indexOf(type)];
  return hue ? `light-dark(oklch(84% 0.09 ${hue}), oklch(45% 0.09 ${hue}))` : "var(--neutral)";
}

/** @param {Entry} entry */
function colour({ type, change, before, after, area }) {
  if (!isDiff) return typeColour(type);
  if (after === before) return change === "same" ? "var(--neutral)" : tint(change === "moved" ? "moved" : "changed", 35);
  return tint(after > before ? "grew" : "shrank", 18 + 37 * Math.sqrt(Math.abs(after - before) / area));
}

/** @param {Entry} entry */
const weight = (entry) => (byGrowth.checked ? entry.churn : entry.area);

/**
 * Cuts `box` into nearly square boxes, one for each of the weights, which come largest first.
 * @param {number[]} weights
 * @param {Box} box
 */
function squarify(weights, { x, y, width, height }) {
  /** @type {Box[]} */
  const boxes = [];
  const scale = (width * height) / weights.reduce((a, b) => a + b, 0);
  const areas = weights.map((it) => it * scale);
  while (boxes.length < areas.length) {
    const [start, side] = [boxes.length, Math.min(width, height)];
    let [end, sum, best] = [start, 0, Infinity];
    for (; end < areas.length; end++) {
      const thickness = (sum + areas[end]) / side;
      const worst = Math.max(areas[start] / thickness ** 2, thickness ** 2 / areas[end]);
      if (worst > best) break;
      [sum, best] = [sum + areas[end], worst];
    }
    const [thickness, isColumn] = [sum / side, width >= height];
    let along = 0;
    for (const length of areas.slice(start, end).map((area) => area / thickness)) {
      boxes.push(isColumn ? { x, y: y + along, width: thickness, height: length } : { x: x + along, y, width: length, height: thickness });
      along += length;
    }
    if (isColumn) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return boxes;
}

/** @param {Entry} entry */
function describe(entry) {
  const sizes = isDiff ? `${size(entry.before)} → ${size(entry.after)} (${signed(entry.after - entry.before)})` : size(entry.after);
  const what = entry.children ? `${count(entry.count)} files` : entry.from ? `moved from ${entry.from}` : isDiff ? entry.change : entry.type;
  return `${entry.path}\n${sizes} · ${what}`;
}

/**
 * @param {string} text
 * @param {number} x
 * @param {number} y
 */
function showTooltip(text, x, y) {
  const tooltip = byId("tooltip");
  Object.assign(tooltip, { textContent: text, hidden: false });
  tooltip.style.left = `${Math.min(x + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${Math.min(y + 14, innerHeight - tooltip.offsetHeight - 8)}px`;
}

const hideTooltip = () => (byId("tooltip").hidden = true);

/**
 * The children of a folder that are worth a tile, and one entry that stands for the rest.
 * @param {Entry} folder
 * @param {Box} box
 */
function tiled(folder, box) {
  const children = (folder.children ?? []).filter(weight).sort((a, b) => weight(b) - weight(a));
  const least = (30 * weight(folder)) / (box.width * box.height);
  const shown = children.filter((it, at) => at < MOST_TILES_IN_A_FOLDER && weight(it) >= least);
  const rest = children.slice(shown.length);
  if (rest.length < 2) return children;
  /** @param {"before" | "after" | "area" | "churn" | "count"} key */
  const sum = (key) => [key, rest.reduce((total, it) => total + it[key], 0)];
  const sums = Object.fromEntries(/** @type {const} */ (["before", "after", "area", "churn", "count"]).map(sum));
  const name = `${count(rest.length)} smaller`;
  /** @type {Entry} */
  const others = { ...rest[0], ...sums, name, path: `${folder.path}/ (${name})`, change: "same", from: null, children: null };
  return [...shown, others].sort((a, b) => weight(b) - weight(a));
}

/**
 * @param {Entry} folder
 * @param {Box} box
 * @param {number} depth
 */
function drawFolder(folder, box, depth) {
  const entries = tiled(folder, box);
  squarify(entries.map(weight), box).forEach(({ x, y, width, height }, at) => {
    const [entry, gap] = [entries[at], Math.min(width, height) > 12 ? 2 : 1];
    const isOpen = entry.children && depth < DEEPEST && width > 70 && height > 56;
    const tile = make("button", isOpen ? "tile open" : "tile");
    const figure = isDiff && entry.after !== entry.before ? signed(entry.after - entry.before) : size(entry.after);
    const name = entry.children ? `${entry.name}/` : entry.name;
    if (isOpen) tile.append(make("span", "", `${name}\u2002${figure}`));
    else if (width > 46 && height > 22) tile.append(make("span", "", name), height > 38 && width > 7.5 * figure.length ? make("span", "", figure) : "");
    Object.assign(tile.style, { left: `${x}px`, top: `${y}px`, width: `${width - gap}px`, height: `${height - gap}px` });
    if (!isOpen) tile.style.background = colour(entry);
    Object.assign(tile, { ariaLabel: describe(entry), tabIndex: depth === 0 && at === 0 ? 0 : -1 });
    tile.dataset.depth = String(depth);
    tile.onclick = () => zoom(entry.children ? entry : folder);
    tile.onpointermove = (event) => showTooltip(describe(entry), event.clientX, event.clientY);
    tile.onfocus = () => showTooltip(describe(entry), tile.getBoundingClientRect().x, tile.getBoundingClientRect().y + 14);
    tile.onpointerleave = tile.onblur = hideTooltip;
    byId("treemap").append(tile);
    if (isOpen) drawFolder(entry, { x: x + 4, y: y + HEADER_HEIGHT, width: width - 8, height: height - HEADER_HEIGHT - 4 }, depth + 1);
  });
}

function drawTreemap() {
  const map = byId("treemap");
  map.replaceChildren(weight(current) ? "" : make("p", "muted", "No bytes to show here."));
  drawFolder(current, { x: 0, y: 0, width: map.clientWidth, height: map.clientHeight }, 0);
  byId("trail").replaceChildren();
  for (let folder = /** @type {Entry | null} */ (current); folder; folder = folder.parent) {
    const [step, target] = [make("button", "", folder.name || "all"), folder];
    step.onclick = () => zoom(target);
    byId("trail").prepend(step);
  }
}

/** @param {Entry} folder */
function zoom(folder) {
  current = folder;
  drawTreemap();
  drawTable();
  byId("treemap").querySelector("button")?.focus({ preventScroll: true });
  hideTooltip();
}

/** @param {KeyboardEvent} event */
function onTreemapKey(event) {
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  const tiles = [...byId("treemap").querySelectorAll("button")].filter((tile) => tile.dataset.depth === "0");
  if (step) tiles.at((tiles.findIndex((tile) => tile === event.target) + step) % tiles.length)?.focus();
  else if (["Escape", "Backspace"].includes(event.key) && current.parent) zoom(current.parent);
  else return;
  event.preventDefault();
}

// The table

/**
 * @param {string} title
 * @param {"before" | "after"} side
 * @returns {Column}
 */
const sizeColumn = (title, side) => ({ title, isNumber: true, key: (it) => it[side], cell: (it) => [size(it[side])] });

/** @param {Entry} file */
function pathCell({ path, name, from }) {
  return [make("span", "muted", path.slice(0, -name.length)), name, from ? make("span", "muted", ` ← ${from}`) : ""];
}

/** @type {Column[]} */
const columns = [
  { title: "Path", isNumber: false, key: (it) => it.path, cell: pathCell },
  { title: "Type", isNumber: false, key: (it) => it.type, cell: (it) => [it.type] },
];
if (isDiff) {
  columns.push(
    { title: "Change", isNumber: false, key: (it) => it.change, cell: (it) => [badge(it.change)] },
    sizeColumn("Old", "before"),
    sizeColumn("New", "after"),
    { title: "Growth", isNumber: true, key: (it) => it.after - it.before, cell: (it) => [growth(it.after - it.before)] },
  );
} else {
  columns.push(sizeColumn("Size", "after"));
}
let order = { column: columns[columns.length - 1], direction: -1 };

function drawTable() {
  const words = filter.value.toLowerCase().split(" ");
  const [wanted, prefix] = [isDiff ? changeFilter.value : "all", current.path && `${current.path}/`];
  const matching = files.filter((file) => {
    if (!file.path.startsWith(prefix) || !["all", file.change, file.change === "same" ? "" : "any"].includes(wanted)) return false;
    const text = `${file.path} ${file.type}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const { column, direction } = order;
  matching.sort((a, b) => direction * (Number(column.key(a) > column.key(b)) - Number(column.key(a) < column.key(b))));
  columns.forEach((it, at) => {
    byId("columns").children[at].ariaSort = it === column ? (direction > 0 ? "ascending" : "descending") : null;
  });
  byId("count").textContent = `${count(matching.length)} of ${count(data.file_count)} files${prefix && `, in ${prefix}`}`;
  /** @param {Entry} file */
  const cells = (file) => columns.map((it, at) => make("td", it.isNumber ? "number" : at ? "" : "path", ...it.cell(file)));
  paged(byId("rows"), matching, 50, (file) => make("tr", "", ...cells(file)));
}

/** @param {Column} column */
function heading(column) {
  const button = make("button", "", column.title);
  button.onclick = () => {
    order = { column, direction: order.column === column ? -order.direction : column.isNumber ? -1 : 1 };
    drawTable();
  };
  return make("th", column.isNumber ? "number" : "", button);
}

// The other sections

/** @param {Data["images"][number]} image */
function imageCard([path, change, pictures]) {
  const sides = pictures.map((picture, at) => {
    const [label, isAbsent] = at ? ["New", change === "removed"] : ["Old", change === "added"];
    const content = picture ? Object.assign(new Image(), { src: picture.url, alt: `${label} ${path}` }) : isAbsent ? "none" : "left out";
    const caption = picture?.dimensions ? `${label} · ${picture.dimensions.join(" × ")}` : label;
    return make("figure", "", make("div", "frame", content), make("figcaption", "", caption));
  });
  return make("div", "", make("div", "path", path, " ", badge(change)), make("div", "sides", ...sides));
}

/**
 * @param {Data["texts"][number]} text
 * @param {number} at
 */
function textCard([path, change, lines, more], at) {
  const rows = lines.map((line) => make("div", { "+": "plus", "-": "minus", "@": "hunk" }[line[0]] ?? "", line));
  const body = make("pre", "", ...rows, more ? make("div", "muted", `Left out: ${count(more)} more lines.`) : "");
  const card = make("details", "", make("summary", "path", path, " ", badge(change)), body);
  return Object.assign(card, { open: at < 10 && lines.length < 100 });
}

/**
 * @param {Data["duplicates"][number]} group
 * @param {number} at
 */
function duplicateCard([bytes, copies, paths], at) {
  const title = [make("b", "", size(bytes * (copies - 1))), ` to save · ${count(copies)} copies of ${size(bytes)}`];
  const items = [...paths, ...(copies > paths.length ? [`and ${count(copies - paths.length)} more`] : [])];
  const list = make("ul", "copies", ...items.map((path) => make("li", "", path)));
  return Object.assign(make("details", "", make("summary", "", ...title), list), { open: at < 5 });
}

/** @returns {[string, string | Node][]} */
function totals() {
  const [before, after] = data.sizes;
  if (!isDiff) {
    const counts = { Files: data.file_count, Folders: folders.size - 1, Types: typeSizes.size };
    return Object.entries({ Size: size(after), ...formatted(counts), "In duplicates": size(data.duplicate_size) });
  }
  const counts = Object.fromEntries(["Changed", "Added", "Removed", "Moved"].map((label, at) => [label, data.tallies[at]]));
  const percent = before ? ` (${((100 * (after - before)) / before).toFixed(1)}%)` : "";
  return Object.entries({ Old: size(before), New: size(after), [`Growth${percent}`]: growth(after - before), ...formatted(counts) });
}

/** @param {Record<string, number>} counts */
function formatted(counts) {
  return Object.fromEntries(Object.entries(counts).map(([label, number]) => [label, count(number)]));
}

/** @returns {string[][]} Each label, with its colour. */
function legend() {
  if (!isDiff) return mainTypes.map((type) => [`${type} ${size(typeSizes.get(type) ?? 0)}`, typeColour(type)]);
  const tints = [["grew or added", tint("grew", 50)], ["shrank or removed", tint("shrank", 50)]];
  return [...tints, ["changed, same size", tint("changed", 35)], ["moved", tint("moved", 35)], ["same", "var(--neutral)"]];
}

document.title = byId("title").textContent = data.sources.join(" → ");
byId("command").textContent = isDiff ? "arcfs diff" : "arcfs info";
byId("totals").append(...totals().map(([label, value]) => make("div", "", make("dt", "", label), make("dd", "", value))));
byId("notes").append(...data.notes.map((note) => make("li", "", note)));
byId("columns").append(...columns.map(heading));
for (const [label, background] of legend()) {
  const swatch = make("i", "");
  swatch.style.background = background;
  byId("legend").append(make("span", "", swatch, label));
}
const lengths = { files: 1, images: data.images.length, texts: data.texts.length, duplicates: data.duplicates.length };
for (const [id, length] of Object.entries(lengths)) {
  byId(id).hidden = !length;
  const link = Object.assign(make("a", "", byId(id).querySelector("h2")?.textContent ?? ""), { href: `#${id}`, hidden: !length });
  byId("sections").append(link);
}
paged(byId("image-list"), data.images, 30, imageCard);
paged(byId("text-list"), data.texts, 30, textCard);
paged(byId("duplicate-list"), data.duplicates, 30, duplicateCard);
changeFilter.hidden = byId("weighing").hidden = !isDiff;
drawTable();
drawTreemap();

filter.oninput = changeFilter.onchange = drawTable;
byGrowth.onchange = window.onresize = drawTreemap;
byId("treemap").onkeydown = onTreemapKey;
byId("theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === filter) return;
  event.preventDefault();
  filter.focus();
};
