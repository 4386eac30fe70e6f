// Shows the data that `inspect/page` puts into the report.

import { linesCard, pictureCard } from "./cards.js";
import { Place, badge, button, byId, compareNames, count, counted, drawTrail, folderOf, make, matcher, nameOf, saved, searchable, setUpPage, singleClick, size, viewer } from "./common.js";
import { neighbour, squarify } from "./treemap.js";

/**
 * @typedef {"added" | "removed" | "changed" | "moved" | "re-exported" | "same"} Change
 * @typedef {[string, number, number]} StoredFile The path of a file in which an asset is stored, and its old and new size.
 * @typedef {Record<"folder" | "skip" | "filter" | "change" | "weigh" | "sort" | "file", string>} State Where the user is.
 *
 * @typedef {object} Data
 * @property {string[]} sources
 * @property {[number, number]} sizes
 * @property {number} file_count
 * @property {number[]} tallies
 * @property {string[]} folders
 * @property {[number, string, string, number, number, Change, string | null, StoredFile[]][]} files
 * @property {Record<string, Record<typeof SUMS[number] | "changed", number>>} unlisted By folder, the sums of the files that have no row.
 * @property {number} duplicate_size
 * @property {[number, number, string[]][]} duplicates
 * @property {[string, import("./cards.js").Pictures][]} images
 * @property {[string, import("./cards.js").Lines][]} texts
 * @property {string[]} notes
 *
 * @typedef {object} Entry A file, or a folder with the sums of all below it.
 * @property {string} name
 * @property {string} path
 * @property {string} type For a folder, that of its largest file.
 * @property {Change} change
 * @property {number} before
 * @property {number} after
 * @property {number} area The larger of its two sizes, so that a removed file shows too.
 * @property {number} churn How many bytes came or went. An edit that keeps the size counts as one byte.
 * @property {number} count
 * @property {Entry[]} [children]
 * @property {number} [skip] Set if it stands for its folder's children from this one on.
 * @property {Row} [row] The file's row in the table.
 * @property {boolean} [isUnlisted] Set if it stands for the files of a folder that have no row.
 *
 * @typedef {object} Row
 * @property {string} path
 * @property {string | null} from
 * @property {StoredFile[]} stored
 * @property {string} type
 * @property {Change} change
 * @property {number} before
 * @property {number} after
 * @property {string[]} texts What the filter searches.
 *
 * @typedef {{title: string, className: string, key: (row: Row) => string | number, cell: (row: Row) => (string | Node)[]}} Column
 */

const HUES = [255, 150, 60, 320, 200, 20, 105, 290];
const SUMS = /** @type {const} */ (["before", "after", "area", "churn", "count"]);
const HEADER_HEIGHT = 21;
const DEEPEST = 3;
const MOST_TILES_IN_A_FOLDER = 300;
/** In pixels, the least area of a tile that is worth drawing, and the least thickness that can be clicked. */
const LEAST_AREA = 400;
const LEAST_THICKNESS = 18;
const MOST_COPIES_SHOWN = 50;

const data = /** @type {Data} */ (JSON.parse(byId("data").textContent ?? ""));
const isDiff = data.sources.length === 2;
const images = new Map(data.images);
const texts = new Map(data.texts);
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const changeFilter = /** @type {HTMLSelectElement} */ (byId("change"));
const byGrowth = /** @type {HTMLInputElement} */ (byId("by-growth"));
/** @type {Place<State>} */
const place = new Place({ folder: "", skip: "0", filter: "", change: "any", weigh: "size", sort: isDiff ? "-Growth" : "-Size", file: "" }, draw);

/** @param {number} bytes */
const signed = (bytes) => (bytes ? (bytes > 0 ? "+" : "−") : "") + size(Math.abs(bytes));
/** @param {number} bytes */
const growth = (bytes) => make("span", bytes ? (bytes > 0 ? "grew" : "shrank") : "muted", signed(bytes));

/** @param {Change} change */
const labelOf = (change) => (change === "re-exported" ? "only exported again" : change);
/** @param {Row} row */
const changeBadge = ({ change }) => badge(change, labelOf(change));

/**
 * Fills `list` a page at a time, with a button for more. It starts with as many items as this view showed last.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {number} pageSize
 * @param {(item: T, at: number) => HTMLElement} render
 */
function paged(list, items, pageSize, render) {
  const section = list.closest("section");
  const key = JSON.stringify([list.id, { ...place.state, file: "", weigh: "" }]);
  /** @param {number} end */
  const showUpTo = (end) => {
    const start = list.childElementCount;
    list.append(...items.slice(start, end).map((item, at) => render(item, start + at)));
    more.textContent = `Show more (${count(items.length - list.childElementCount)} left)`;
    more.hidden = list.childElementCount === items.length;
  };
  const more = button("more", "", () => {
    showUpTo(list.childElementCount + pageSize);
    saved.set(key, list.childElementCount);
  });
  section?.querySelector(".more")?.remove();
  list.replaceChildren();
  section?.append(more);
  showUpTo(Math.max(pageSize, Number(saved.get(key))));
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
    folder = { name: nameOf(path), path, type: "", change: "same", before: 0, after: 0, area: 0, churn: 0, count: 0, children: [] };
    folders.set(path, folder);
    if (path) folderAt(folderOf(path)).children?.push(folder);
  }
  return folder;
}

/**
 * @param {Entry} group
 * @param {Entry} entry
 */
function addToSums(group, entry) {
  const isUnedited = [group.change, entry.change].every((change) => change === "same" || change === "re-exported");
  if (!group.count || group.change === entry.change) group.change = entry.change;
  else group.change = isUnedited ? "re-exported" : "changed";
  group.type ||= entry.type;
  for (const sum of SUMS) group[sum] += entry[sum];
}

/**
 * Puts a file into the tree at `path`, with the sizes that it has there.
 * @param {Row} row
 * @param {string} path
 * @param {number} before
 * @param {number} after
 */
function addFile(row, path, before, after) {
  const churn = Math.max(Math.abs(after - before), row.change === "same" || row.change === "re-exported" ? 0 : 1);
  const sums = { before, after, area: Math.max(before, after), churn, count: 1 };
  addEntry(folderOf(path), { name: nameOf(path), path, type: row.type, change: row.change, ...sums, row });
}

/**
 * @param {string} folder
 * @param {Entry} entry
 */
function addEntry(folder, entry) {
  folderAt(folder).children?.push(entry);
  addToSums(folderAt(folder), entry);
  for (let above = folder; above; ) {
    above = folderOf(above);
    addToSums(folderAt(above), entry);
  }
}

/** @type {Row[]} */
const rows = data.files.map(([number, name, type, before, after, change, from, stored]) => {
  const path = data.folders[number] ? `${data.folders[number]}/${name}` : name;
  const searched = [path, type, from ?? "", ...stored.map(([storedPath]) => storedPath)];
  const row = { path, from, stored, type, change, before, after, texts: searched.map(searchable) };
  // A file that has moved leaves its old folder smaller, and makes its new one larger.
  if (from) addFile(row, from, before, 0);
  addFile(row, path, from ? 0 : before, after);
  return row;
});
for (const [path, { changed, ...sums }] of Object.entries(data.unlisted)) {
  const name = `${count(sums.count)} not listed`;
  addEntry(path, { name, path, type: "", change: changed ? "changed" : "same", ...sums, churn: Math.max(sums.churn, changed), isUnlisted: true });
}

/** @type {Map<string, number>} */
const typeSizes = new Map();
for (const row of rows) typeSizes.set(row.type, (typeSizes.get(row.type) ?? 0) + row.after);
const mainTypes = [...typeSizes].sort((a, b) => b[1] - a[1]).slice(0, HUES.length).map(([type]) => type);

/** @param {Entry} entry */
const weight = (entry) => (place.state.weigh === "change" ? entry.churn : entry.area);

/** @param {Entry} folder */
const largestFirst = (folder) => (folder.children ?? []).toSorted((a, b) => weight(b) - weight(a));

/**
 * An entry that stands for the children of a folder from the one at `skip` on.
 * @param {Entry} folder
 * @param {number} skip
 */
function smallerOf(folder, skip) {
  const children = largestFirst(folder).slice(skip);
  /** @type {Entry} */
  const group = { name: `${count(children.length)} smaller`, path: folder.path, type: "", change: "same", before: 0, after: 0, area: 0, churn: 0, count: 0, children };
  for (const child of children) addToSums(group, child);
  return { ...group, skip: (folder.skip ?? 0) + skip };
}

/** What the user has zoomed to. */
function current() {
  const folder = folders.get(place.state.folder) ?? folderAt("");
  return Number(place.state.skip) ? smallerOf(folder, Number(place.state.skip)) : folder;
}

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
  if (change === "same" || change === "re-exported") return "var(--neutral)";
  if (change === "moved" || after === before) return tint(change === "moved" ? "moved" : "changed", 35);
  return tint(after > before ? "grew" : "shrank", 18 + 37 * Math.sqrt(Math.abs(after - before) / area));
}

/** @param {Entry} entry */
function describe({ name, path, row, before, after, skip, ...entry }) {
  const sizes = sizesOf(before, after);
  if (!row) {
    const title = skip || entry.isUnlisted ? `${name} in ${path || "the top folder"}` : `${path}/, with its subfolders`;
    return `${title}\n${sizes} · ${counted(entry.count, "file")}${isDiff ? ` · ${labelOf(entry.change)}` : ""}`;
  }
  const move = path === row.from ? `moved to ${row.path}` : `moved from ${row.from}`;
  return `${path}\n${sizes} · ${row.from ? move : isDiff ? labelOf(row.change) : row.type}`;
}

/**
 * @param {string} text
 * @param {number} x
 * @param {number} y
 */
function showTooltip(text, x, y) {
  const tooltip = byId("tooltip");
  Object.assign(tooltip, { textContent: text, hidden: false });
  tooltip.style.left = `${Math.max(0, Math.min(x + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(y + 14, innerHeight - tooltip.offsetHeight - 8)}px`;
}

const hideTooltip = () => (byId("tooltip").hidden = true);

/**
 * The children of a folder that are worth a tile, and one entry that stands for the rest.
 * @param {Entry} folder
 * @param {import("./treemap.js").Box} box
 */
function tiled(folder, box) {
  const children = largestFirst(folder).filter(weight);
  const least = (LEAST_AREA * weight(folder)) / (box.width * box.height);
  const large = children.filter((child, at) => at < MOST_TILES_IN_A_FOLDER && (weight(child) >= least || at < 3));
  if (children.length - large.length < 2) return children;
  return [...large, smallerOf(folder, large.length)].sort((a, b) => weight(b) - weight(a));
}

/**
 * The weight of each tile. When tiles are sized by change, the smallest are enlarged so that each can be clicked:
 * together they must fill a strip across the box.
 * @param {Entry[]} entries
 * @param {import("./treemap.js").Box} box
 */
function tileWeights(entries, { width, height }) {
  const weights = entries.map(weight);
  if (place.state.weigh !== "change") return weights;
  const perPixel = weights.reduce((a, b) => a + b, 0) / (width * height);
  const strip = LEAST_THICKNESS * Math.min(width, height) * perPixel;
  const smallCount = weights.filter((each) => each < strip).length;
  return weights.map((each) => Math.max(each, strip / Math.max(1, smallCount), LEAST_AREA * perPixel));
}

/** @param {Entry} entry */
function open({ path, skip, row }) {
  place.go(row ? { file: row.path } : { folder: path, skip: String(skip ?? 0) });
}

/**
 * @param {Entry} folder
 * @param {import("./treemap.js").Box} box
 * @param {number} depth
 */
function drawFolder(folder, box, depth) {
  const entries = tiled(folder, box);
  for (const [at, { x, y, width, height }] of squarify(tileWeights(entries, box), box).entries()) {
    const entry = entries[at];
    const gap = Math.min(width, height) > 12 ? 2 : 1;
    const isOpen = entry.children && !entry.skip && depth < DEEPEST && width > 70 && height > 56;
    const tile = Object.assign(make("button", isOpen ? "tile open" : "tile"), { onclick: singleClick(() => open(entry)) });
    const figure = isDiff && entry.after !== entry.before ? signed(entry.after - entry.before) : size(entry.after);
    const name = entry.row || entry.skip || entry.isUnlisted ? entry.name : `${entry.name}/`;
    if (isOpen) {
      tile.append(make("span", "", `${name}\u2002${figure}`));
    } else {
      tile.style.background = colour(entry);
      if (width > 46 && height > 22) tile.append(make("span", "", name));
      if (width > 7.5 * figure.length && height > 38) tile.append(make("span", "", figure));
    }
    Object.assign(tile.style, { left: `${x}px`, top: `${y}px`, width: `${width - gap}px`, height: `${height - gap}px` });
    Object.assign(tile, { ariaLabel: describe(entry), tabIndex: depth === 0 && at === 0 ? 0 : -1 });
    Object.assign(tile.dataset, { depth, path: entry.skip || entry.isUnlisted ? "" : entry.path });
    tile.onpointermove = (event) => showTooltip(describe(entry), event.clientX, event.clientY);
    tile.onfocus = () => showTooltip(describe(entry), tile.getBoundingClientRect().x, tile.getBoundingClientRect().y + 14);
    tile.onpointerleave = tile.onblur = hideTooltip;
    byId("treemap").append(tile);
    if (isOpen) drawFolder(entry, { x: x + 4, y: y + HEADER_HEIGHT, width: width - 8, height: height - HEADER_HEIGHT - 4 }, depth + 1);
  }
}

function drawTreemap() {
  const map = byId("treemap");
  const folder = current();
  map.replaceChildren(weight(folder) ? "" : make("p", "muted", place.state.weigh === "change" ? "Nothing has changed here." : "No bytes to show here."));
  drawFolder(folder, { x: 0, y: 0, width: map.clientWidth, height: map.clientHeight }, 0);
  drawTrail(folder.path, (path) => place.go({ folder: path, skip: "0" }));
  if (folder.skip) byId("trail").append(make("button", "", folder.name));
}

const topTiles = () => [...byId("treemap").querySelectorAll("button")].filter((tile) => tile.dataset.depth === "0");

/**
 * After a zoom, moves the focus to the tile that the user has come out of, or else to the first.
 * @param {State} before
 */
function refocus(before) {
  const hasLeftGroup = before.folder === place.state.folder && Number(before.skip) > Number(place.state.skip);
  const isOrigin = (/** @type {HTMLElement} */ { dataset }) => (dataset.path ? `${before.folder}/`.startsWith(`${dataset.path}/`) : hasLeftGroup);
  (topTiles().find(isOrigin) ?? topTiles()[0])?.focus({ preventScroll: true });
  hideTooltip();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const isOnTile = target.classList.contains("tile");
  const { folder, skip } = place.state;
  if (isOnTile && event.key.startsWith("Arrow") && !event.altKey) {
    const siblings = [...byId("treemap").querySelectorAll("button")].filter((tile) => tile.dataset.depth === target.dataset.depth);
    neighbour(target, siblings, event.key)?.focus();
  } else if (event.key === "Escape" && (target === filter || place.state.filter)) {
    place.amend({ filter: "" });
  } else if (event.key === "Escape" || (isOnTile && event.key === "Backspace")) {
    place.go({ folder: Number(skip) ? folder : folderOf(folder), skip: "0" });
  } else {
    return;
  }
  event.preventDefault();
}

// The table

/** @param {Row} row */
function pathCell({ path, from }) {
  const name = nameOf(path);
  return [make("span", "muted", path.slice(0, -name.length)), name, from ? make("span", "muted", ` ← ${from}`) : ""];
}

/** @type {Column[]} */
const columns = [
  { title: "Path", className: "path", key: (row) => row.path, cell: pathCell },
  { title: "Type", className: "type wide", key: (row) => row.type, cell: (row) => [row.type] },
];
if (isDiff) {
  columns.push(
    { title: "Change", className: "", key: (row) => row.change, cell: (row) => [changeBadge(row)] },
    { title: "Old", className: "number wide", key: (row) => row.before, cell: (row) => [size(row.before)] },
    { title: "New", className: "number wide", key: (row) => row.after, cell: (row) => [size(row.after)] },
    { title: "Growth", className: "number", key: (row) => row.after - row.before, cell: (row) => [growth(row.after - row.before)] },
  );
} else {
  columns.push({ title: "Size", className: "number", key: (row) => row.after, cell: (row) => [size(row.after)] });
}

/** The rows within what the user has zoomed to that pass the filter, whatever their kind of change. */
function rowsInView() {
  /** @type {Set<Row>} */
  const found = new Set();
  const isMatch = matcher(place.state.filter);
  const waiting = [current()];
  for (const { row, children } of waiting) {
    if (row && isMatch(row.texts)) found.add(row);
    for (const child of children ?? []) waiting.push(child);
  }
  return rows.filter((row) => found.has(row));
}

/** @param {Row} row */
function tableRow(row) {
  const line = make("tr", "", ...columns.map((column) => make("td", column.className, ...column.cell(row))));
  line.tabIndex = 0;
  line.onclick = () => place.go({ file: row.path });
  line.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    line.click();
  };
  return line;
}

/** @param {Column} column */
function heading({ title, className }) {
  const firstOrder = className.includes("number") ? `-${title}` : title;
  const otherOrder = firstOrder === title ? `-${title}` : title;
  return make("th", className, button("", title, () => place.go({ sort: place.state.sort === firstOrder ? otherOrder : firstOrder })));
}

function drawLists() {
  const { change, sort, folder } = place.state;
  const inView = rowsInView();
  const matching = inView.filter((row) => !isDiff || change === "all" || (change === "any" ? row.change !== "same" : row.change === change));
  const direction = sort.startsWith("-") ? -1 : 1;
  const sorted = columns.find((column) => column.title === sort.replace("-", "")) ?? columns[0];
  matching.sort((a, b) => {
    const [first, second] = [sorted.key(a), sorted.key(b)];
    return direction * (typeof first === "string" ? compareNames(first, String(second)) : first - Number(second)) || compareNames(a.path, b.path);
  });
  for (const [at, column] of columns.entries()) {
    byId("columns").children[at].ariaSort = column === sorted ? (direction > 0 ? "ascending" : "descending") : null;
  }
  byId("count").textContent = `${count(matching.length)} of ${counted(data.file_count, "file")}${folder && `, in ${folder}/`}`;
  const hiddenCount = place.state.filter.trim() ? inView.length - matching.length : 0;
  byId("hidden-matches").hidden = !hiddenCount;
  byId("hidden-matches").textContent = `Show ${counted(hiddenCount, change === "any" ? "unchanged file" : "other file")} that the filter finds too`;
  paged(byId("rows"), matching, 50, tableRow);

  showSection("images", matching.filter((row) => images.has(row.path)), imageItem);
  showSection("texts", matching.filter((row) => texts.has(row.path)), textItem);
  drawDuplicates(inView);
}

// The other sections

/**
 * @template T
 * @param {string} id
 * @param {T[]} items
 * @param {(item: T, at: number) => HTMLElement} render
 */
function showSection(id, items, render) {
  byId(id).hidden = byId(`to-${id}`).hidden = !items.length;
  paged(byId(`${id}-list`), items, 30, render);
}

/** @param {Row} row */
function imageItem(row) {
  const pictures = images.get(row.path);
  const title = make("button", "path", ...pathCell(row), " ", changeBadge(row));
  const item = make("div", "image-item", title, pictures ? pictureCard(pictures, false) : "");
  item.onclick = () => place.go({ file: row.path });
  return item;
}

/**
 * @param {Row} row
 * @param {number} at
 */
function textItem(row, at) {
  const text = texts.get(row.path);
  const card = make("details", "", make("summary", "path", ...pathCell(row), " ", changeBadge(row)), text ? linesCard(text) : "");
  return Object.assign(card, { open: at < 10 && (text?.lines.length ?? 0) < 100 });
}

/**
 * Shows the groups of duplicates that have a copy in view. Those copies come first in their group.
 * @param {Row[]} inView
 */
function drawDuplicates(inView) {
  const { folder } = place.state;
  const isMatch = matcher(place.state.filter);
  const storedInView = new Set(inView.flatMap((row) => row.stored.map(([path]) => path)));
  /** @param {string} path */
  const isInView = (path) => storedInView.has(path) || (path.startsWith(folder && `${folder}/`) && isMatch([searchable(path)]));
  /** @type {Data["duplicates"]} */
  const groups = [];
  for (const [bytes, copies, paths] of data.duplicates) {
    const found = paths.filter(isInView);
    if (found.length) groups.push([bytes, copies, [...new Set([...found, ...paths])]]);
  }
  showSection("duplicates", groups, duplicateItem);
}

/**
 * @param {Data["duplicates"][number]} group
 * @param {number} at
 */
function duplicateItem([bytes, copies, paths], at) {
  const title = [make("b", "", size(bytes * (copies - 1))), ` to save · ${count(copies)} copies of ${size(bytes)} · `, make("span", "path", paths[0])];
  const items = paths.slice(0, MOST_COPIES_SHOWN);
  if (copies > items.length) items.push(`and ${count(copies - items.length)} more`);
  const list = make("ul", "copies", ...items.map((path) => make("li", "", path)));
  return Object.assign(make("details", "", make("summary", "", ...title), list), { open: at < 5 });
}

/**
 * @param {number} before
 * @param {number} after
 */
const sizesOf = (before, after) => (isDiff ? `${size(before)} → ${size(after)} (${signed(after - before)})` : size(after));

/** @param {Row} row */
function storedFiles({ stored }) {
  const items = stored.map(([path, before, after]) => make("li", "", path, make("span", "muted", ` ${sizesOf(before, after)}`)));
  return items.length ? make("div", "", make("h3", "", "Stored files"), make("ul", "copies", ...items)) : "";
}

function drawViewer() {
  const row = rows.find(({ path }) => path === place.state.file);
  if (!row) return viewer.close();
  const pictures = images.get(row.path);
  const text = texts.get(row.path);
  const isUnexplained = !["same", "moved"].includes(row.change);
  const reason = row.change === "re-exported" ? "Its stored files differ, but the asset in them is the same." : "The report has no picture and no lines of this file.";
  const other = isUnexplained ? make("p", "note", reason) : "";
  byId("viewed").replaceChildren(...pathCell(row), " ", isDiff ? changeBadge(row) : "");
  byId("view").replaceChildren(make("p", "muted", sizesOf(row.before, row.after)), pictures ? pictureCard(pictures, true) : text ? linesCard(text) : other, storedFiles(row));
  if (!viewer.open) viewer.showModal();
  hideTooltip();
}

/** @param {State} [before] Where the user was, unless the page is new. */
function draw(before) {
  const { state } = place;
  const differs = (/** @type {(keyof state)[]} */ ...keys) => keys.some((key) => state[key] !== before?.[key]);
  filter.value = state.filter;
  changeFilter.value = state.change;
  byGrowth.checked = state.weigh === "change";
  if (differs("folder", "skip", "weigh")) drawTreemap();
  if (differs("folder", "skip", "filter", "change", "sort")) drawLists();
  if (differs("file")) drawViewer();
  if (before && differs("folder", "skip")) refocus(before);
}

/** @returns {[string, string | Node][]} */
function totals() {
  const [before, after] = data.sizes;
  if (!isDiff) {
    const counts = { Files: count(data.file_count), Folders: count(folders.size - 1), Types: count(typeSizes.size) };
    return Object.entries({ Size: size(after), ...counts, "In duplicates": size(data.duplicate_size) });
  }
  const counts = Object.fromEntries(["Changed", "Added", "Removed", "Moved"].map((label, at) => [label, count(data.tallies[at])]));
  if (data.tallies[4]) counts["Only exported again"] = count(data.tallies[4]);
  const percent = before ? ` (${((100 * (after - before)) / before).toFixed(1)}%)` : "";
  return Object.entries({ Old: size(before), New: size(after), [`Growth${percent}`]: growth(after - before), ...counts });
}

/** @returns {string[][]} Each label, with its colour. */
function legend() {
  if (!isDiff) return mainTypes.map((type) => [`${type} ${size(typeSizes.get(type) ?? 0)}`, typeColour(type)]);
  const tints = [["larger or new", tint("grew", 50)], ["smaller or gone", tint("shrank", 50)]];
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
  byId("legend").append(make("span", "key", swatch, label));
}
for (const id of ["files", "images", "texts", "duplicates"]) {
  const link = button("link", byId(id).querySelector("h2")?.textContent ?? "", () => {
    byId(id).scrollIntoView();
    Object.assign(byId(id), { tabIndex: -1 }).focus({ preventScroll: true });
  });
  byId("sections").append(Object.assign(link, { id: `to-${id}` }));
}
changeFilter.hidden = byId("weighing").hidden = !isDiff;
byId("waste").textContent = `${size(data.duplicate_size)} to save in the whole build`;
byId("re-exported").hidden = !data.tallies[4];
filter.oninput = () => (place.state.filter ? place.amend({ filter: filter.value }) : place.go({ filter: filter.value }));
changeFilter.onchange = () => place.go({ change: changeFilter.value });
byId("hidden-matches").onclick = () => place.go({ change: "all" });
byGrowth.onchange = () => place.go({ weigh: byGrowth.checked ? "change" : "size", skip: "0" });
window.onresize = drawTreemap;
setUpPage(() => place.amend({ file: "" }));
addEventListener("keydown", onKey);
draw();
scrollTo(0, Number(saved.get("scroll")));
window.onscroll = () => saved.set("scroll", scrollY);
