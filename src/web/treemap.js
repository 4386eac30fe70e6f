// Lays out a treemap, and finds the way from one tile to the next.

/** @typedef {{x: number, y: number, width: number, height: number}} Box */

/**
 * Cuts `box` into nearly square boxes, one for each of the weights, which come largest first.
 * @param {number[]} weights
 * @param {Box} box
 */
export function squarify(weights, { x, y, width, height }) {
  /** @type {Box[]} */
  const boxes = [];
  const scale = (width * height) / weights.reduce((a, b) => a + b, 0);
  const areas = weights.map((weight) => weight * scale);
  while (boxes.length < areas.length) {
    const start = boxes.length;
    const side = Math.min(width, height);
    let end = start;
    let sum = 0;
    let best = Infinity;
    for (; end < areas.length; end++) {
      const thickness = (sum + areas[end]) / side;
      const worst = Math.max(areas[start] / thickness ** 2, thickness ** 2 / areas[end]);
      if (worst > best) break;
      sum += areas[end];
      best = worst;
    }
    const thickness = sum / side;
    const isColumn = width >= height;
    let along = 0;
    for (const length of areas.slice(start, end).map((area) => area / thickness)) {
      boxes.push(isColumn ? { x, y: y + along, width: thickness, height: length } : { x: x + along, y, width: length, height: thickness });
      along += length;
    }
    if (isColumn) {
      x += thickness;
      width -= thickness;
    } else {
      y += thickness;
      height -= thickness;
    }
  }
  return boxes;
}

/**
 * The tile that lies next to `from` in the direction of an arrow key, if any does.
 * @param {HTMLElement} from
 * @param {HTMLElement[]} tiles
 * @param {string} key
 */
export function neighbour(from, tiles, key) {
  const here = from.getBoundingClientRect();
  const isSideways = key === "ArrowLeft" || key === "ArrowRight";
  let nearest = null;
  let bestScore = Infinity;
  for (const tile of tiles) {
    const there = tile.getBoundingClientRect();
    const gaps = { ArrowRight: there.left - here.right, ArrowLeft: here.left - there.right, ArrowDown: there.top - here.bottom, ArrowUp: here.top - there.bottom };
    const gap = gaps[/** @type {keyof gaps} */ (key)];
    const shared = isSideways ? Math.min(here.bottom, there.bottom) - Math.max(here.top, there.top) : Math.min(here.right, there.right) - Math.max(here.left, there.left);
    // Of the tiles that touch that side, the one that shares most of it wins.
    const score = Math.max(gap, 4) * 1000 - shared;
    if (tile !== from && gap > -1 && shared > 0 && score < bestScore) {
      nearest = tile;
      bestScore = score;
    }
  }
  return nearest;
}
