// The asset browser of `arcfs serve`. Only the items on the screen exist as elements.

import { Place, badge, byId, compareNames, counted, drawTrail, folderOf, framed, make, matcher, nameOf, saved, searchable, setUpPage, singleClick, size, viewer } from "./common.js";

/**
 * @typedef {Record<"folder" | "filter" | "only" | "stored" | "layout" | "file", string>} State Where the user is.
 *
 * @typedef {object} Index What `?index` answers.
 * @property {number} version
 * @property {string[]} layers
 * @property {{path: string, url?: string, source?: string, size: number, layer: number, version_id: number, kind: string, change?: string}[]} files
 *
 * @typedef {Index["files"][number] & {texts: string[]}} Asset
 * @typedef {{path: string, files: number}} Folder
 *
 * @typedef {object} Version One layer's version of a file, as `?about` describes it.
 * @property {string} layer
 * @property {string} role
 * @property {string} name
 * @property {string} [stored_as]
 * @property {string} [mod_path]
 * @property {boolean} can_download
 * @property {number} size
 * @property {number} version_id
 * @property {string} kind
 * @property {string} [text]
 * @property {boolean} is_cut_off
 * @property {string} [error]
 */

const POLL_INTERVAL = 500;
/** A thumbnail is asked for only once its item has been on the screen for this long. */
const SETTLING_TIME = 60;
const CELL = { width: 148, height: 178 };
const ROW_HEIGHT = 34;
const SYMBOLS = /** @type {Record<string, string>} */ ({ sound: "♪", other: "≡" });

const [, secret, ...startNames] = location.pathname.split("/");
const root = `/${secret}/`;
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const onlyMods = /** @type {HTMLInputElement} */ (byId("only-mods"));
const storedFiles = /** @type {HTMLInputElement} */ (byId("stored-files"));
const scroller = byId("scroller");
/** @type {Place<State>} */
const place = new Place({ folder: startFolder(), filter: "", only: "", stored: "", layout: "grid", file: "" }, draw);

/** @type {Index} */
let index = { version: -1, layers: [], files: [] };
/** @type {Asset[]} */
let assets = [];
/** @type {(Asset | Folder)[]} What is listed now. */
let items = [];
/** @type {Map<string, HTMLElement>} The elements on the screen, by all that they show. */
let elements = new Map();
/** The file whose versions the viewer shows or is loading. */
let viewedPath = "";
let shownVersions = "";

function startFolder() {
  try {
    return decodeURIComponent(startNames.filter(Boolean).join("/"));
  } catch {
    return "";
  }
}

/** @param {Asset} asset */
const addressOf = (asset) => root + (asset.url ?? asset.path.split("/").map(encodeURIComponent).join("/"));

/** Whether the list has files of all folders, and not one folder's content. */
const isFlat = () => Boolean(place.state.filter.trim() || place.state.only);

/** @type {Record<string, string>} */
const CHANGE_LABELS = { same: "same as the game's", unused: "a mod's version is not used" };

/** @param {Asset} asset */
const changeBadge = ({ change }) => (change ? badge(change, CHANGE_LABELS[change] ?? change) : "");

/** @param {State} state */
const listKey = ({ folder, filter, only, stored, layout }) => JSON.stringify([folder, filter, only, stored, layout]);

// The list

function chooseItems() {
  const { folder, only, stored } = place.state;
  const listed = stored ? assets : assets.filter((asset) => !asset.source);
  if (isFlat()) {
    const isMatch = matcher(place.state.filter);
    return listed.filter((asset) => (only ? asset.change : asset.change !== "removed") && isMatch(asset.texts));
  }
  const prefix = folder && `${folder}/`;
  /** @type {Map<string, Folder>} */
  const folders = new Map();
  const files = [];
  for (const asset of listed) {
    if (!asset.path.startsWith(prefix) || asset.change === "removed") continue;
    const end = asset.path.indexOf("/", prefix.length);
    if (end < 0) {
      files.push(asset);
      continue;
    }
    const path = asset.path.slice(0, end);
    folders.set(path, { path, files: (folders.get(path)?.files ?? 0) + 1 });
  }
  return [...[...folders.values()].sort((a, b) => compareNames(a.path, b.path)), ...files];
}

/** @param {Asset} asset */
function thumbnail(asset) {
  const frame = make("span", "frame");
  if (asset.kind !== "image") {
    frame.classList.add("plain");
    frame.append(SYMBOLS[asset.kind]);
    return frame;
  }
  const image = Object.assign(new Image(), { alt: "" });
  image.onerror = () => image.isConnected && frame.replaceChildren(make("span", "removed", "⚠ unreadable"));
  setTimeout(() => {
    if (image.isConnected) image.src = `${addressOf(asset)}?thumbnail&version_id=${asset.version_id}`;
  }, SETTLING_TIME);
  frame.append(image);
  return frame;
}

/** @param {Asset | Folder} item */
function itemElement(item) {
  if ("files" in item) {
    const element = make("button", "item", make("span", "frame plain folder"), make("span", "name", nameOf(item.path)), make("span", "facts", counted(item.files, "file")));
    element.onclick = singleClick(() => place.go({ folder: item.path }));
    return element;
  }
  const name = make("span", "name", isFlat() && place.state.layout === "list" ? item.path : nameOf(item.path));
  const facts = make("span", "facts", changeBadge(item), ` ${size(item.size)}`);
  const element = make("button", "item", thumbnail(item), name, facts, make("span", "facts layer", nameOf(index.layers[item.layer])));
  element.title = [item.path, item.source && `It stores ${item.source}`, index.layers[item.layer]].filter(Boolean).join("\n");
  element.onclick = singleClick(() => place.go({ file: item.path }));
  return element;
}

function geometry() {
  if (place.state.layout === "list") return { columns: 1, height: ROW_HEIGHT };
  return { columns: Math.max(1, Math.floor(scroller.clientWidth / CELL.width)), height: CELL.height };
}

/** Makes the elements of the items that are on or near the screen, and removes the others. */
function drawVisible() {
  const { columns, height } = geometry();
  const list = byId("items");
  list.className = place.state.layout === "list" ? "list" : "grid";
  list.style.height = `${Math.ceil(items.length / columns) * height}px`;
  const first = Math.max(0, Math.floor(scroller.scrollTop / height) - 1) * columns;
  const end = Math.min(items.length, (Math.ceil((scroller.scrollTop + scroller.clientHeight) / height) + 1) * columns);
  const wanted = new Map();
  for (let at = first; at < end; at++) {
    const item = items[at];
    const key = JSON.stringify([place.state.layout, isFlat(), item.path, "files" in item ? item.files : [item.version_id, item.change]]);
    const element = elements.get(key) ?? itemElement(item);
    element.dataset.at = String(at);
    Object.assign(element.style, { top: `${Math.floor(at / columns) * height}px`, left: `${(100 * (at % columns)) / columns}%`, width: `${100 / columns}%`, height: `${height}px` });
    wanted.set(key, element);
  }
  for (const [key, element] of elements) {
    if (wanted.has(key)) continue;
    element.remove();
    // This calls off a thumbnail that is still being fetched.
    element.querySelector("img")?.removeAttribute("src");
  }
  // They are kept in order, so that Tab goes through them as the eye does.
  let next = list.firstElementChild;
  for (const element of wanted.values()) {
    if (element === next) next = element.nextElementSibling;
    else list.insertBefore(element, next);
  }
  elements = wanted;
}

function drawList() {
  items = chooseItems();
  const fileCount = items.filter((item) => !("files" in item)).length;
  const folderCount = items.length - fileCount;
  byId("count").textContent = [folderCount && counted(folderCount, "folder"), counted(fileCount, "file")].filter(Boolean).join(", ") + (isFlat() ? " in the whole tree" : "");
  drawTrail(isFlat() ? "" : place.state.folder, (folder) => place.go({ folder, filter: "", only: "" }));
  drawVisible();
}

function restoreScroll() {
  scroller.scrollTop = Number(saved.get(listKey(place.state)));
  drawVisible();
}

/** @param {number} at */
function focusItem(at) {
  const { columns, height } = geometry();
  const top = Math.floor(at / columns) * height;
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + height - scroller.clientHeight));
  drawVisible();
  [...elements.values()].find((element) => element.dataset.at === String(at))?.focus({ preventScroll: true });
}

// The viewer

/**
 * @param {Asset} asset
 * @param {Version} version
 * @param {number} number
 */
function versionView(asset, version, number) {
  const address = `${addressOf(asset)}?version=${number}&version_id=${version.version_id}`;
  const facts = make("span", "muted", ` ${size(version.size)}`);
  const download = Object.assign(make("a", "", "Download"), { href: `${address}&download`, download: version.name });
  const caption = make("figcaption", "", `${version.role} `, make("b", "", version.layer), facts, version.can_download ? download : "");
  if (version.stored_as) {
    caption.append(Object.assign(make("a", "", "Stored file"), { href: `${address}&stored`, download: nameOf(version.stored_as), title: version.stored_as }));
  }
  const view = make("figure", "", caption);
  if (version.error) {
    view.append(make("p", "note trouble", version.error));
  } else if (version.kind === "image") {
    const frame = framed(`${address}&view`, version.name, true);
    const image = /** @type {HTMLImageElement} */ (frame.firstElementChild);
    const loading = make("span", "muted", " · Loading…");
    facts.append(loading);
    image.onload = () => loading.replaceWith(` · ${image.naturalWidth} × ${image.naturalHeight}`);
    image.onerror = () => loading.replaceWith(" · This browser cannot show this image.");
    view.append(frame);
  } else if (version.kind === "sound") {
    const player = Object.assign(new Audio(`${address}&view`), { controls: true });
    player.onerror = () => player.replaceWith(make("p", "note", "This browser cannot play this sound."));
    view.append(player);
  } else if (version.text === undefined) {
    view.append(make("p", "note", "This is no image, sound or text that arcfs can show."));
  } else {
    view.append(make("pre", "text", version.text), version.is_cut_off ? make("p", "note", "This is only its start.") : "");
  }
  return view;
}

/** @param {Version} version */
function moddingHint({ mod_path }) {
  if (!mod_path) return make("p", "muted", "No file of this name can replace this asset.");
  return make("p", "muted", "To replace it, give a mod the file ", make("code", "", mod_path));
}

async function drawViewer() {
  const path = place.state.file;
  if (path !== viewedPath) {
    viewedPath = path;
    shownVersions = "";
    byId("view").replaceChildren(path && Object.assign(make("p", "note", "Loading…"), { role: "status" }));
  }
  if (!path) return viewer.close();
  const asset = assets.find((candidate) => candidate.path === path);
  byId("viewed").replaceChildren(path, " ", asset ? changeBadge(asset) : "");
  if (!viewer.open) viewer.showModal();
  const answer = asset && (await fetch(`${addressOf(asset)}?about`).catch(() => null));
  /** @type {Version[]} */
  const versions = answer?.ok ? await answer.json() : [];
  // An edit to another file must not stop a sound, or lose the place in a text.
  const key = JSON.stringify([path, versions.map((version) => version.version_id)]);
  if (path !== place.state.file || key === shownVersions) return;
  shownVersions = key;
  const views = asset ? versions.map((version, number) => versionView(asset, version, number)) : [];
  const shown = views.length ? [moddingHint(versions[0]), make("div", "sides", ...views)] : [make("p", "note", "This file is not there now.")];
  byId("view").replaceChildren(...shown);
}

/** @param {number} step */
function openNeighbour(step) {
  const item = items[items.findIndex(({ path }) => path === place.state.file) + step];
  if (item && !("files" in item)) place.amend({ file: item.path });
}

// Keeping it all up to date

/** @param {State} before */
function draw(before) {
  const { state } = place;
  drawControls();
  if (listKey(before) !== listKey(state)) {
    saved.set(listKey(before), scroller.scrollTop);
    drawList();
    restoreScroll();
    if (before.folder !== state.folder) focusItem(Math.max(0, items.findIndex(({ path }) => path === before.folder)));
  }
  if (before.file === state.file) return;
  drawViewer();
  const closed = items.findIndex(({ path }) => path === before.file);
  if (!state.file && closed >= 0) focusItem(closed);
}

function drawControls() {
  filter.value = place.state.filter;
  storedFiles.checked = Boolean(place.state.stored);
  onlyMods.checked = Boolean(place.state.only);
  byId("layout").textContent = place.state.layout === "list" ? "Grid" : "List";
}

async function follow() {
  try {
    const answer = document.hidden && index.version >= 0 ? null : await fetch(`${root}?index&since=${index.version}`);
    byId("offline").hidden = answer?.ok ?? true;
    if (answer?.status === 200) {
      const isFirst = index.version < 0;
      index = await answer.json();
      index.files.sort((a, b) => compareNames(a.path, b.path));
      assets = index.files.map((file) => ({ ...file, texts: [file.path, file.source ?? ""].map(searchable) }));
      const names = index.layers.map(nameOf);
      document.title = byId("title").textContent = names.length > 4 ? `${names[0]} + ${names.length - 1} more` : names.join(" + ");
      byId("modding").hidden = names.length < 2;
      byId("storing").hidden = !assets.some((asset) => asset.source);
      drawList();
      if (isFirst) restoreScroll();
      drawViewer();
    }
  } catch {
    byId("offline").hidden = false;
  }
  setTimeout(follow, POLL_INTERVAL);
}

/**
 * The position of the item that a key moves the focus to, if it is such a key.
 * @param {string} key
 * @param {HTMLElement} focused
 */
function positionAfter(key, focused) {
  const { columns, height } = geometry();
  const page = columns * Math.max(1, Math.floor(scroller.clientHeight / height));
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity };
  const step = /** @type {Record<string, number>} */ (steps)[key];
  if (!step) return undefined;
  // An item that has been scrolled off the screen is gone, and has taken the focus with it.
  const firstOnScreen = Math.ceil(scroller.scrollTop / height) * columns;
  const at = focused.dataset.at ? Number(focused.dataset.at) : firstOnScreen - (key.startsWith("Arrow") ? step : 0);
  return key.startsWith("Arrow") && !items[at + step] ? at : Math.max(0, Math.min(items.length - 1, at + step));
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const { key } = event;
  if (event.altKey || event.isComposing || target instanceof HTMLAudioElement) return;
  const position = positionAfter(key, target);
  const isGoingUp = key === "Escape" || (key === "Backspace" && target !== filter);
  if (viewer.open) {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    openNeighbour(key === "ArrowLeft" ? -1 : 1);
  } else if (isGoingUp && isFlat()) {
    place.amend(place.state.filter ? { filter: "" } : { only: "" });
  } else if (target === filter) {
    if ((key !== "Enter" && key !== "ArrowDown") || !items.length) return;
    focusItem(0);
    if (key === "Enter" && isFlat()) place.go({ file: items[0].path });
  } else if (isGoingUp) {
    place.go({ folder: folderOf(place.state.folder) });
  } else if (position !== undefined) {
    focusItem(position);
  } else {
    return;
  }
  event.preventDefault();
}

filter.oninput = () => (place.state.filter ? place.amend({ filter: filter.value }) : place.go({ filter: filter.value }));
onlyMods.onchange = () => place.go({ only: onlyMods.checked ? "mods" : "" });
storedFiles.onchange = () => place.go({ stored: storedFiles.checked ? "shown" : "" });
byId("layout").onclick = () => place.go({ layout: place.state.layout === "list" ? "grid" : "list" });
byId("previous").onclick = () => openNeighbour(-1);
byId("next").onclick = () => openNeighbour(1);
window.onresize = drawVisible;
scroller.onscroll = () => {
  saved.set(listKey(place.state), scroller.scrollTop);
  drawVisible();
};
setUpPage(() => place.amend({ file: "" }));
addEventListener("keydown", onKey);
drawControls();
follow();
