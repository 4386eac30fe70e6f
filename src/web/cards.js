// Shows what has changed in one image or one text.

import { count, counted, framed, make } from "./common.js";

/**
 * @typedef {object} Pictures
 * @property {({url: string, dimensions: [number, number]} | null)[]} sides
 * @property {{count: number, mask: string, detail: [[number, number], string[]] | null} | null} difference
 * @property {string | null} trouble
 * @property {string | null} remark What the engine says has changed, if the image is a texture.
 *
 * @typedef {{lines: [string, string[]][], more: number, note: string | null}} Lines
 */

const SIDES = ["Old", "New"];

/**
 * @param {HTMLElement} frame
 * @param {string} caption
 */
const figure = (frame, caption) => make("figure", "", frame, make("figcaption", "", caption));

/**
 * @param {Pictures} pictures
 * @param {boolean} isLarge
 */
export function pictureCard({ sides, difference, trouble, remark }, isLarge) {
  const figures = [];
  for (const [at, side] of sides.entries()) {
    if (side) figures.push(figure(framed(side.url, SIDES[at], isLarge), `${SIDES[at]} · ${side.dimensions.join(" × ")}`));
  }
  const card = make("div", "");
  if (difference?.count && sides[1]) {
    const frame = framed(sides[1].url, "New, faded", isLarge);
    frame.classList.add("difference");
    frame.append(Object.assign(new Image(), { src: difference.mask, alt: "The pixels that differ" }));
    figures.push(figure(frame, `Difference · ${counted(difference.count, "pixel")}`));
  } else if (difference) {
    card.append(make("p", "note", remark ?? "Same pixels: it was only saved anew."));
  }
  card.append(make("div", "sides", ...figures));
  if (difference?.detail) {
    const [corner, urls] = difference.detail;
    const squares = urls.map((url, at) => figure(framed(url, `${SIDES[at]}, enlarged`, isLarge), `${SIDES[at]}, enlarged from ${corner.join(", ")}`));
    card.append(make("div", "sides detail", ...squares));
  }
  if (trouble) card.append(make("p", "note", `Not shown: ${trouble}.`));
  return card;
}

/** @param {Lines} text */
export function linesCard({ lines, more, note }) {
  const card = make("div", "", note ? make("p", "note", note) : "");
  const classes = /** @type {Record<string, string>} */ ({ "+": "plus", "-": "minus", "@": "hunk" });
  const rows = lines.map(([sign, [before, change, after]]) => make("div", classes[sign] ?? "", sign, before, change && make("mark", "", change), after));
  if (more) rows.push(make("div", "muted", `Left out: ${count(more)} more.`));
  if (rows.length) card.append(make("pre", "", ...rows));
  return card;
}
