// What the tests of both pages share. `ARCFS` names the program, and `SCREENSHOTS` a folder to keep pictures in.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

export const arcfs = process.env.ARCFS ?? path.resolve(import.meta.dirname, "../../target/debug/arcfs");
export const fixtures = path.resolve(import.meta.dirname, "../../tests/fixtures");
export const root = fs.mkdtempSync(path.join(os.tmpdir(), "arcfs-page-"));
export const hostile = "<img src=x onerror=alert(1)><!--";

const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(async () => {
  await browser.close();
  fs.rmSync(root, { recursive: true });
});

export function write(file, content) {
  fs.mkdirSync(path.dirname(path.join(root, file)), { recursive: true });
  fs.writeFileSync(path.join(root, file), content);
}

export const shell = (script) => execSync(script, { cwd: root, timeout: 100_000, env: { ...process.env, F: fixtures } });

/** A Polyphase texture of one pixel. */
export const texture = (pixel) => Buffer.from(`2154434f0100000030dabbcd0000000000${"01000000".repeat(7)}000000${pixel}`, "hex");

/** Opens a page, and fails the test on any error in it, and on any request that goes elsewhere. */
export async function visit(t, address, colorScheme = "light") {
  const page = await browser.newPage({ colorScheme });
  const trouble = [];
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => trouble.push(error));
  page.on("console", (message) => message.text().includes("status of 500") || trouble.push(message.text()));
  page.on("dialog", (dialog) => trouble.push(dialog.message()));
  page.on("request", (request) => request.url().startsWith(address) || request.url().startsWith("data:") || trouble.push(request.url()));
  t.after(async () => {
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${t.name}.png` });
    await page.close();
    assert.deepEqual(trouble, []);
  });
  await page.goto(address);
  return page;
}
