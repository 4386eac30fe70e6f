// Clicks through the reports in headless Chromium.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";
import { arcfs, fixtures, hostile, root, shell, texture, visit, write } from "./support.js";

function open(t, command, colorScheme) {
  const ran = spawnSync(arcfs, [...command.split(" "), "--html", "page.html"], { cwd: root, timeout: 200_000, stdio: "ignore" });
  assert.ok([0, 1].includes(ran.status));
  return visit(t, `file://${root}/page.html`, colorScheme);
}

const paths = (page) => page.locator("#rows td:first-child").allTextContents();
for (const [side, extra, pixel, image] of [["a", "", "ff0000ff", "palette"], ["b", "more", "0000ffff", "grey-interlaced"]]) {
  write(`${side}/art/deep/large.bin`, "\0".repeat(9000 + 500 * extra.length));
  write(`${side}/art/T.oct`, texture(pixel));
  write(`${side}/art/i.png`, fs.readFileSync(`${fixtures}/previews/${image}.png`));
  write(`${side}/text/${hostile}`, `</script><script>alert(${extra})</script>\n`);
  for (const copy of ["one", "two"]) write(`${side}/text/${copy}`, "same".repeat(100));
}

test("a diff shows images and texts, and names stay text", async (t) => {
  const page = await open(t, "diff a b", "dark");
  assert.ok((await paths(page)).includes(`text/${hostile}`));
  assert.equal(await page.textContent(".plus"), "+</script><script>alert(more)</script>");
  const widths = await page.locator(".frame:not(.difference) img").evaluateAll((images) => images.map((image) => image.naturalWidth));
  assert.deepEqual(widths.sort(), [1, 1, 5, 5]);
  assert.deepEqual(await page.locator(".copies li").allTextContents(), ["text/one", "text/two"]);
});

test("the keyboard zooms, filters and sorts", async (t) => {
  const page = await open(t, "info b");
  await page.focus(".tile");
  for (const key of ["ArrowRight", "Enter"]) await page.keyboard.press(key);
  assert.deepEqual(await page.locator("#trail button").allTextContents(), ["all", "text"]);
  assert.equal((await paths(page)).length, 3);
  for (const key of ["Escape", "/", "A", "r", "t", "/"]) await page.keyboard.press(key);
  assert.deepEqual(await paths(page), ["art/deep/large.bin", "art/i.png", "art/T.oct"]);
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.deepEqual(await paths(page), ["art/deep/large.bin", "art/i.png", "art/T.oct"]);
});

test("a row opens its change, and Back and a reload keep the place", async (t) => {
  write("c/t/long.json", `${"x".repeat(2000)} old ${"y".repeat(900)}`);
  write("d/t/long.json", `${"x".repeat(2000)} new ${"y".repeat(900)}`);
  write("c/t/ends", "a\nb\n");
  write("d/t/ends", "a\r\nb\r\n");
  write("c/t/é wide", Buffer.from("\ufeffone\n", "utf16le"));
  write("d/t/é wide", Buffer.from("\ufefftwo\n", "utf16le"));
  shell(`convert -size 3000x2000 xc:gray c/big.png; convert c/big.png -fill red -draw 'line 2000,900 2006,900' PNG24:d/big.png
    convert rose: c/same.tga; convert rose: -compress RLE d/same.tga; convert rose: c/r.jpg; convert rose: -negate d/r.jpg`);
  const page = await open(t, "diff c d");
  const view = async (name) => {
    await page.locator("#rows tr", { hasText: name }).press("Enter");
    const text = await page.textContent("#view");
    await page.keyboard.press("Escape");
    return text;
  };
  assert.match(await view("big.png"), /Difference · 7 pixels.*enlarged from 1984, 884/);
  assert.match(await view("same.tga"), /Same pixels/);
  assert.match(await view("r.jpg"), /Difference/);
  assert.match(await view("ends"), /line ends changed from LF to CRLF/);
  await page.fill("#filter", "*.json");
  assert.deepEqual(await page.locator("#texts mark").allTextContents(), ["old", "new"]);
  assert.ok(await page.locator("#images").isHidden());
  await page.fill("#filter", "e\u0301");
  assert.deepEqual(await page.locator("#texts mark").allTextContents(), ["one", "two"]);
  await page.fill("#filter", "");
  await page.locator(".tile[data-path=t]").press("Enter");
  await page.reload();
  assert.deepEqual(await page.locator("#trail button").allTextContents(), ["all", "t"]);
  await page.goBack();
  assert.equal(await page.getAttribute(":focus", "data-path"), "t");
  await page.setViewportSize({ width: 500, height: 900 });
  assert.ok((await page.locator("#rows td").first().boundingBox()).width > 200);
});

test("the tile of the smaller files opens, and a move leaves its old folder", async (t) => {
  for (const side of ["e", "f"]) write(`${side}/large`, "\0".repeat(5_000_000));
  for (let at = 0; at < 13; at++) write(`f/small${at}`, String(at));
  write("e/from/file", "m".repeat(900_000));
  write("f/to/file", "m".repeat(900_000));
  const page = await open(t, "diff e f");
  assert.match(await page.getAttribute(".tile[data-path=to]", "aria-label"), /^to.*\n0 B → 878/);
  await page.getByLabel(/13 smaller.*added/s).press("Enter");
  assert.equal((await paths(page)).length, 13);
});

test("100,000 long names stay under 20 MB, and the page says what it left out", async (t) => {
  for (let at = 0; at < 100_000; at++) write(`many/${at % 300}/${"<".repeat(40)}${at}`, String(at % 50_000));
  const page = await open(t, "diff a many");
  assert.ok(fs.statSync(`${root}/page.html`).size < 20e6);
  assert.match(await page.textContent("#notes"), /Left out: \d+ of the smallest files/);
  assert.equal((await paths(page)).length, 50);
  let bytes = 0;
  for (let at = 7; at < 100_000; at += 300) bytes += String(at % 50_000).length;
  await page.goto(`${page.url()}#folder=7`);
  const labels = await page.locator(".tile").evaluateAll((tiles) => tiles.map((tile) => tile.ariaLabel));
  const sizes = labels.map((label) => label.match(/→ ([\d.]+) (Ki)?B/)).map(([, number, kibi]) => number * (kibi ? 1024 : 1));
  assert.ok(Math.abs(sizes.reduce((a, b) => a + b) - bytes) < 12, String(labels));
});

test("every change can be found and clicked, and the largest growth comes first", async (t) => {
  for (const [name, before, after] of [["gone", 9e6, 0], ["grown", 1, 500], ["edited", 50, 50]]) {
    write(`old/${name}`, "a".repeat(before));
    if (after) write(`new/${name}`, "b".repeat(after));
  }
  for (const side of ["old", "new"]) {
    for (let at = 0; at < 120; at++) write(`${side}/copies/${at}.same`, "same");
  }
  const page = await open(t, "diff old new");
  await page.setViewportSize({ width: 500, height: 700 });
  assert.deepEqual(await paths(page), ["grown", "edited", "gone"]);
  await page.check("#by-growth");
  const boxes = await page.locator(".tile").evaluateAll((tiles) => tiles.map((tile) => Math.min(tile.offsetWidth, tile.offsetHeight)));
  assert.ok(boxes.length > 1 && boxes.every((side) => side >= 12), String(boxes));

  await page.fill("#filter", "99.same");
  assert.match(await page.textContent("#duplicates"), /476 B to save in the whole build.*120 copies of 4 B · copies\/99.same/);
  await page.click("text=Show 1 unchanged file");
  assert.deepEqual(await paths(page), ["copies/99.same"]);
  await page.goBack();
  await page.goBack();
  assert.equal(await page.inputValue("#filter"), "");

  await page.press("#to-files", "Enter");
  await page.keyboard.press("Tab");
  assert.equal(await page.getAttribute(":focus", "id"), "filter");
  await page.selectOption("#change", "all");
  await page.click("#theme");
  await page.click("#files .more");
  const scrolled = await page.evaluate("new Promise((resolve) => requestAnimationFrame(() => resolve(scrollY)))");
  await page.reload();
  assert.deepEqual([(await paths(page)).length, await page.evaluate("[scrollY, document.documentElement.style.colorScheme]")], [100, [scrolled, "dark"]]);
});

test("a Godot export is shown as its project", async (t) => {
  shell(`mkdir scripts; cp $F/godot/everything/4/tokens.gd scripts; sed s/Original/Older/ $F/godot/everything/4/helper.gd > scripts/helper.gd
    cp $F/previews/24-bit.wav scripts/qoa.wav; cp $F/previews/palette.png scripts/s3tc.png; cp $F/godot/everything-4.6.3.pck new.pck
    ${arcfs} pack new.pck old.pck --overlay scripts --exclude '{tokens,helper}.gdc'`);
  const page = await open(t, "diff old.pck new.pck");
  const changes = await page.locator("#rows tr").evaluateAll((rows) => rows.map((row) => `${row.cells[0].textContent}: ${row.cells[2].textContent}`));
  assert.deepEqual(changes.sort(), ["helper.gd: changed", "qoa.wav: changed", "s3tc.png: changed", "tokens.gd: only exported again"]);
  assert.deepEqual(await page.locator("#texts mark").allTextContents(), ["lder", "riginal"]);
  assert.equal(await page.locator(".tile[data-path^='.godot/imported']").count(), 0);
  await page.locator("#rows tr", { hasText: "s3tc.png" }).click();
  assert.match(await page.textContent("#view"), /Old.*New.*Stored files.*\.etc2\.ctex/);
});
