// Clicks through the asset browser of `arcfs serve` in headless Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { test } from "node:test";
import { arcfs, hostile, root, shell, texture, visit, write } from "./support.js";

async function serve(t, layers) {
  const server = spawn(arcfs, ["serve", ...layers.split(" ")], { cwd: root, timeout: 200_000, stdio: ["ignore", "pipe", "ignore"] });
  const [address] = await once(server.stdout, "data");
  const page = await visit(t, String(address).trim());
  t.after(() => server.kill());
  return page;
}

const names = (page) => page.locator(".item .name").allTextContents();
const openItem = (page, name) => page.locator(".item", { hasText: name }).click();

write("game/art/T.oct", texture("ff0000ff"));
write("game/Żółw.txt", "Żółw 亀");
write(`game/${hostile}.html`, "<script>alert(1)</script>");
write("game/gone.bin", "\0");
write("game/bad.json", "SOUND");
write("mod/.wh.gone.bin", "");
shell(`cp $F/previews/24-bit.wav game/beep.wav; convert -size 4x2 xc:red game/art/a.tga; mkdir mod/art; convert -size 8x2 xc:blue mod/art/a.tga
  ${arcfs} pack game game.cecal --all; sed -i s/SOUND/WRONG/ game.cecal; cp $F/godot/v3-4.6.3.pck .`);

test("files open in place, download, and stay text", async (t) => {
  const page = await serve(t, "game.cecal mod");
  await openItem(page, "Żółw");
  assert.equal(await page.textContent("pre"), "Żółw 亀");
  assert.equal(await page.textContent("h1"), "game.cecal + mod");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("text=Download")]);
  assert.equal(fs.readFileSync(await download.path(), "utf8"), "Żółw 亀");
  await page.keyboard.press("Escape");
  await openItem(page, "onerror");
  assert.equal(await page.textContent("pre"), "<script>alert(1)</script>");
  await page.keyboard.press("ArrowRight");
  assert.match(await page.textContent(".trouble"), /bad.json: damaged/);
  await page.keyboard.press("ArrowRight");
  await page.locator("audio").evaluate((audio) => audio.play());
});

test("a mod's version shows beside the one that it hides, and an edit needs no reload", async (t) => {
  const page = await serve(t, "game.cecal mod");
  await page.check("#only-mods");
  assert.deepEqual(await names(page), ["a.tga", "gone.bin"]);
  await openItem(page, "a.tga");
  await page.waitForSelector("figure:nth-child(1):has-text('Served by mod'):has-text('8 × 2')");
  await page.waitForSelector("figure:nth-child(2):has-text('Hidden in game.cecal'):has-text('4 × 2')");
  shell("convert -size 6x6 xc:green mod/art/a.tga");
  await page.waitForSelector("text=6 × 6");
  await page.reload();
  await page.waitForSelector("text=6 × 6");
});

test("the engines' textures have thumbnails, and search finds them by their sources", async (t) => {
  const page = await serve(t, "v3-4.6.3.pck game");
  for (const [query, name, width] of [["*.OCT", "T.oct", 1], ["art/rgb.png ctex", "rgb.png", 16]]) {
    await page.fill("#filter", query);
    await page.locator(".item img[src]").evaluate((image) => image.decode());
    assert.deepEqual(await names(page), [name]);
    assert.ok((await page.locator(".item img").evaluate((image) => image.naturalWidth)) <= width);
  }
});

test("a folder of 20,000 images has elements only for those on the screen", async (t) => {
  const image = fs.readFileSync(`${root}/game/art/a.tga`);
  for (let at = 10_000; at < 30_000; at++) write(`many/d/${at}.tga`, image);
  const page = await serve(t, "many");
  await openItem(page, "20,000 files");
  await page.locator("#scroller").evaluate((scroller) => (scroller.scrollTop = scroller.scrollHeight));
  await page.waitForSelector(".item:has-text('29999') img[src]");
  assert.ok((await names(page)).length < 100);
  await page.goBack();
  assert.deepEqual(await names(page), ["d"]);
});
