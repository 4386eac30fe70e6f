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
  for (const [query, name, width] of [["*.OCT", "T.oct", 1], ["art/rgb.png", "rgb.png", 16]]) {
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

const title = (page) => page.textContent("#viewed");
const trail = (page) => page.locator("#trail button").allTextContents();

test("a Godot game is shown as its project", async (t) => {
  shell(`cp $F/godot/everything-4.6.3.pck .; mkdir tweaks; echo noise > tweaks/qoa.wav; cp $F/previews/palette.png tweaks/photo.jpg.png
    ${arcfs} cat everything-4.6.3.pck helper.gd --previews > tweaks/helper.gd`);
  const page = await serve(t, "everything-4.6.3.pck tweaks");
  await page.fill("#filter", "*.png");
  await page.waitForSelector("text=5 files in the whole tree");
  await page.press("#filter", "Enter");
  await page.waitForSelector("#view :text('32 × 16')");
  assert.equal(await page.textContent("#view code"), "bptc.png");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("text=Download")]);
  assert.deepEqual([download.suggestedFilename(), fs.readFileSync(await download.path(), "latin1").slice(1, 4)], ["bptc.png", "PNG"]);
  const open = async (name) => {
    await page.keyboard.press("Escape");
    await page.fill("#filter", name);
    await page.press("#filter", "Enter");
    await page.waitForSelector("#view figure");
  };
  await open("tokens");
  assert.match(await page.textContent("pre"), /class_name Tokens/);
  await open("helper");
  assert.equal(await title(page), "helper.gd same as the game's");
  await open("photo");
  assert.deepEqual([await title(page), await page.textContent("#view code")], ["photo.jpg changed", "photo.jpg.png"]);
  await open("qoa");
  assert.match(await page.textContent("#view"), /Served by everything.*Not used in tweaks.*not a WAV/);
  await page.locator("audio").evaluate((audio) => audio.play());
  await page.keyboard.press("Escape");
  await page.check("#stored-files");
  assert.equal((await names(page)).length, 3);
});

test("Back, the keys and a reload do what they do elsewhere", async (t) => {
  for (let at = 1; at <= 300; at++) write(`keys/art/mtrl/${at}.txt`, "x");
  for (const name of ["Z.txt", "a.txt"]) write(`keys/art/${name}`, "x");
  const page = await serve(t, "keys");
  await page.locator(".item", { hasText: "art" }).dblclick();
  assert.deepEqual([await trail(page), await names(page)], [["all", "art"], ["mtrl", "a.txt", "Z.txt"]]);
  await openItem(page, "mtrl");
  assert.deepEqual((await names(page)).slice(0, 3), ["1.txt", "2.txt", "3.txt"]);
  for (let round = 0; round < 4; round++) {
    for (const key of ["Enter", "Escape", "ArrowRight"]) await page.keyboard.press(key);
  }
  for (const key of ["PageDown", "PageDown", "ArrowLeft"]) await page.keyboard.press(key);
  assert.ok(Number(await page.getAttribute(":focus", "data-at")) > 20);

  await page.click("#theme");
  await page.locator("#scroller").evaluate((scroller) => new Promise((resolve) => scroller.addEventListener("scrollend", resolve, scroller.scrollTo(0, 4000))));
  const before = await names(page);
  await page.reload();
  await page.waitForSelector(".item");
  assert.deepEqual([await names(page), await page.locator("html").evaluate((html) => html.style.colorScheme)], [before, "dark"]);

  await page.locator("#filter").pressSequentially("mtrl/1?.txt");
  assert.equal(await page.textContent("#count"), "10 files in the whole tree");
  await page.click("#layout");
  await page.goBack();
  assert.equal(await page.textContent("#layout"), "List");
  await page.press("#filter", "Escape");
  await page.waitForURL(/#folder=art%2Fmtrl$/);
  assert.deepEqual([await page.inputValue("#filter"), await trail(page)], ["", ["all", "art", "mtrl"]]);
  await page.goBack();
  assert.deepEqual(await trail(page), ["all", "art"]);
});

test("the viewer shows every version, says that it is loading, and lets a broken file be downloaded", async (t) => {
  const layers = Array.from({ length: 10 }, (_, at) => `layer${at}`);
  for (const layer of layers) write(`${layer}/b.txt`, layer);
  shell("head -c 60 $F/previews/palette.png > layer0/a.png");
  const page = await serve(t, layers.join(" "));
  await page.setViewportSize({ width: 500, height: 800 });
  await openItem(page, "a.png");
  await page.waitForSelector("figure:has(.trouble):has-text('Download')");
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  await page.route(/about/, (route) => promise.then(() => route.continue()));
  await page.keyboard.press("ArrowRight");
  assert.equal(await page.textContent("#view"), "Loading…");
  resolve();
  await page.waitForSelector("pre");
  assert.deepEqual(await page.locator("pre").allTextContents(), layers.toReversed());
});
