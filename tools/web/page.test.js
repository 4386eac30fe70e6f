// Drives the reports in headless Chromium. `ARCFS` names the program, and `SCREENSHOTS` a folder to
// keep pictures in.

import assert from "node:assert/strict";
import { execSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

const arcfs = process.env.ARCFS ?? path.resolve(import.meta.dirname, "../../target/debug/arcfs");
const fixtures = path.resolve(import.meta.dirname, "../../tests/fixtures");
const root = fs.mkdtempSync(path.join(os.tmpdir(), "arcfs-page-"));
const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(async () => {
  await browser.close();
  fs.rmSync(root, { recursive: true });
});

function write(file, content) {
  fs.mkdirSync(path.dirname(path.join(root, file)), { recursive: true });
  fs.writeFileSync(path.join(root, file), content);
}

/** Fails the test on any error in the page, and on any request. */
async function open(t, command, colorScheme = "light") {
  const ran = spawnSync(arcfs, [...command.split(" "), "--html", "page.html"], { cwd: root, timeout: 200_000, stdio: "ignore" });
  assert.ok([0, 1].includes(ran.status));
  const [page, trouble] = [await browser.newPage({ colorScheme }), []];
  page.on("pageerror", (error) => trouble.push(error));
  page.on("console", (message) => trouble.push(message.text()));
  page.on("dialog", (dialog) => trouble.push(dialog.message()));
  page.on("request", (request) => /^(file|data):/.test(request.url()) || trouble.push(request.url()));
  t.after(() => assert.deepEqual(trouble, []));
  await page.goto(`file://${root}/page.html`);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${t.name}.png`, fullPage: true });
  return page;
}

const paths = (page) => page.locator("#rows td:first-child").allTextContents();
const hostile = "<img src=x onerror=alert(1)><!--";
const texture = (pixel) => Buffer.from(`2154434f0100000030dabbcd0000000000${"01000000".repeat(7)}000000${pixel}`, "hex");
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
  const widths = await page.locator("img").evaluateAll((images) => images.map((it) => it.naturalWidth));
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
  assert.deepEqual(await paths(page), ["art/T.oct", "art/deep/large.bin", "art/i.png"]);
});

test("100,000 long names stay under 20 MB, and the page says what it left out", async (t) => {
  for (let at = 0; at < 100_000; at++) write(`many/${at % 300}/${"<".repeat(40)}${at}`, String(at % 50_000));
  const page = await open(t, "diff a many");
  assert.ok(fs.statSync(`${root}/page.html`).size < 20e6);
  assert.match(await page.textContent("#notes"), /Left out: \d+ of the smallest files/);
  assert.equal((await paths(page)).length, 50);
});
