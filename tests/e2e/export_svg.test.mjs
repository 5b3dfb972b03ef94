// The flame graph, in a real browser.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';

import { awkwardRecording, deepRecording, exported, smallRecording } from './support/exports.mjs';
import { missingBrowser, withPage } from './support/index.mjs';
import { synthetic } from './support/synthetic.mjs';

const box = (page, name) => page.locator('#boxes > svg')
  .filter({ has: page.getByText(name, { exact: true }) }).locator('rect').first();

async function percent(page, name) {
  const { width } = await box(page, name).boundingBox();
  return Math.round(100 * width / (await box(page, 'all').boundingBox()).width);
}

async function searchResult(page, text) {
  await page.locator('input').fill(text);
  return page.locator('#matched').textContent();
}

test('the flame graph', { skip: missingBrowser() }, (t) => withPage(async (page) => {
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('dialog', (dialog) => problems.push(dialog.message()) && dialog.dismiss());
  page.on('request', (request) => request.isNavigationRequest() || problems.push(request.url()));
  const show = async (recording, target = page) => {
    await target.goto(pathToFileURL(exported(recording, 'svg')).href);
    assert.equal(await target.locator('parsererror').count(), 0);
  };

  await t.test('is right without script', async () => {
    const still = await page.context().browser().newPage({ javaScriptEnabled: false });
    await show(smallRecording({ lost: 12, warnings: ['Mind the gap.'] }), still);
    const shares = { main: 70, 'parse(char const*)': 60, hash: 30, compress: 25, '[kernel]': 5 };
    for (const [name, share] of Object.entries(shares)) {
      assert.equal(await percent(still, name), share, name);
    }
    assert.match(await still.locator('#summary').textContent(), /^100 ms of CPU time .* 95 samples/);
    const warnings = await still.locator('.warning').allTextContents();
    assert.match(warnings.join('\n'), /lost 12 samples.*\n.*Mind the gap/);
    assert.equal(await still.locator('input').count(), 0);
    await still.close();
  });

  await t.test('tells the kinds of frame apart', async () => {
    await show(smallRecording());
    const fills = await Promise.all(['main', 'hash', 'libc.so.6+0x1a20', '[kernel]'].map(
      (name) => box(page, name).evaluate((rect) => window.getComputedStyle(rect).fill)));
    assert.equal(new Set(fills).size, 4);
  });

  await t.test('shows details, zooms and searches', async () => {
    await show(smallRecording());
    await box(page, 'hash').hover();
    assert.match(await page.locator('#details').textContent(),
      /^total 30.0 ms \(30.0%\) · self 30.0 ms \(30.0%\) · inlined · app · \/src\/hash.h:3$/);
    await box(page, 'parse(char const*)').click();
    assert.deepEqual([await percent(page, 'main'), await percent(page, 'hash')], [100, 50]);
    assert.equal(await box(page, 'compress').isVisible(), false);
    await page.keyboard.press('Escape');
    assert.equal(await percent(page, 'compress'), 25);
    // main, parse and hash lie inside each other.
    assert.match(await searchResult(page, 'A'), /\b70.0%/);
    assert.equal(await page.locator('.match').count(), 4);
    assert.equal(await searchResult(page, '(['), 'no box matches');
  });

  await t.test('keeps awkward names as text', async () => {
    await show(awkwardRecording());
    const labels = await page.locator('#boxes text').allTextContents();
    for (const name of ['<script>alert(1)</script>', ']]>&amp;"\'', 'bad\\xff\\xc0', '日本']) {
      assert.ok(labels.includes(name), name);
    }
    assert.equal(await page.locator('script').count(), 1);
  });

  await t.test('keeps a share of <0.1% as text', async () => {
    await show(synthetic([{ stack: ['main'], us: 1 }, { stack: ['main', 'work'], us: 9999 }]));
    await box(page, 'main').hover();
    assert.match(await page.locator('#details').textContent(), /self 1 us \(<0.1%\)/);
  });

  await t.test('shows the leaf of a stack of 100,000 frames', async () => {
    await show(deepRecording());
    assert.equal(await percent(page, '[deeper frames]'), 75);
    assert.equal(await percent(page, 'leaf'), 75);
    assert.match(await page.locator('.hint').textContent(), /Past depth 200/);
  });

  await t.test('says what is too narrow to draw', async () => {
    const slivers = Array.from({ length: 30000 }, (_, i) => ({ stack: ['main', `f${i}`], us: 1 }));
    const file = synthetic([...slivers, { stack: ['main', 'fat'], us: 70000 }]);
    assert.ok(fs.statSync(exported(file, 'svg')).size < 20000);
    await show(file);
    assert.match(await page.locator('.hint').textContent(), /Calls of 1 us or less are not drawn/);
    assert.match(await searchResult(page, 'f'), /at least 70.0%/);
  });

  await t.test('says when it is empty', async () => {
    await show(synthetic([]));
    assert.equal(await page.locator('#name').textContent(), 'no samples');
  });

  assert.deepEqual(problems, []);
}));
