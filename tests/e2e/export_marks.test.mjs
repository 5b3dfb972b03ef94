// Exports of zones and allocations.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';

import { missingBrowser, withPage } from './support/browser.mjs';
import { awkwardNames, exported } from './support/exports.mjs';
import { findPprof, folded, hotwick, missingPprof, run, tempFile } from './support/index.mjs';
import { synthetic } from './support/synthetic.mjs';

const zones = ['--metric', 'zones'];

const zone = (name, from, to, ...inner) => (
  [{ at: from, kind: 'begin', name }, ...inner.flat(), { at: to, kind: 'end' }]);

function game(options = {}) {
  const main = [
    ...zone('frame', 0, 4000, zone('draw', 1000, 3000)),
    ...zone('frame', 4000, 10000,
      zone('load', 4000, 8000,
        { at: 4000, kind: 'text', value: 'hero.png' }, { at: 4000, kind: 'number', value: 42 },
        { at: 5000, kind: 'pause' }, { at: 6000, kind: 'resume' }),
      zone('draw', 8000, 9000)),
  ];
  const worker = [{ at: 0, kind: 'isolate', name: 'vm' }, ...zone('draw', 5000, 7500)];
  return synthetic([{ stack: ['main', 'paint'], us: 1000, at: 2000 }], {
    marks: [...main, ...worker.map((mark) => ({ ...mark, thread: 'worker' }))],
    allocations: [
      { stack: ['main', 'paint'], size: 1024, count: 8, at: 1500, freedAt: 6000 },
      { stack: ['main', 'read'], size: 2048, at: 4500, className: 'Image' },
    ],
    endUs: 10000,
    ...options,
  });
}

const lines = (file, flags) => Object.fromEntries(
  folded(file, flags).map(({ frames, us }) => [frames.join(';'), us]));

test('folded stacks have the unit of their metric', () => {
  const file = game();
  assert.deepEqual(lines(file, zones),
    { frame: 3000, 'frame;draw': 3000, 'frame;load': 3000, draw: 2500 });
  const heap = (metric, ...flags) => lines(file, ['--metric', metric, ...flags]);
  assert.deepEqual(heap('alloc-bytes'), { 'main;paint': 8192, 'main;read': 2048 });
  assert.deepEqual(heap('alloc-count'), { 'main;paint': 8, 'main;read': 1 });
  assert.deepEqual(heap('live-bytes'), { 'main;read': 2048 });
  assert.deepEqual(heap('live-bytes', '--to', '3ms'), { 'main;paint': 8192 });
});

test('what a format cannot show is refused, and losses are told', () => {
  const file = game({ lostZones: 2, lostFrees: 1 });
  const refusal = (name, ...flags) => {
    const output = tempFile(name);
    const { stderr } = hotwick(['export', file, '-o', output, ...flags], { status: 2 });
    assert.ok(!fs.existsSync(output));
    return stderr;
  };
  assert.match(refusal('a.cpuprofile', ...zones), /not zone time; use svg, folded or pprof/);
  assert.match(refusal('a.svg', '--view', 'time'), /add --metric zones/);
  assert.match(refusal('a.pprof', '--view', 'own'), /--view is for svg/);
  const warnings = (metric) => (
    hotwick(['export', file, '-f', 'folded', '-o', '-', '--metric', metric]).stderr);
  assert.match(warnings('zones'), /lost 2 zones/);
  assert.match(warnings('live-bytes'), /lost 1 free, so live figures are approximate/);
  assert.equal(warnings('cpu'), '');
});

test('pprof reads zones, and allocations as a heap profile', { skip: missingPprof() }, () => {
  const pprof = (output, ...flags) => run([...findPprof(), ...flags, output]).stdout;
  const file = game();
  const heap = exported(file, 'pprof', ['--metric', 'live-bytes']);
  assert.match(pprof(heap, '-top'), /Type: inuse_space[^]*of 2kB total/);
  assert.match(pprof(heap, '-top', '-alloc_space'), /of 10kB total[^]*8kB .* paint/);
  const raw = pprof(heap, '-raw');
  assert.match(raw, /\b8 +8192 +0 +0:[^]*\b1 +2048 +1 +2048:.*\n.*class:\[Image\]/);
  assert.match(pprof(exported(file, 'pprof', zones), '-top', '-tagfocus=isolate=vm'),
    /Type: zones[^]*2.50ms, .* of 11.50ms total/);
});

const boxes = (page, name) => page.locator('#boxes > svg')
  .filter({ has: page.locator('title', { hasText: RegExp(`^${name}\\n`) }) });
const details = async (page, name) => (await boxes(page, name).locator('title').allTextContents())
  .map((text) => text.split('\n')[1]);

// Left and right, in hundredths of the graph.
async function sides(page, box) {
  const all = await boxes(page, 'all').locator('rect').boundingBox();
  const { x, width } = await box.locator('rect').boundingBox();
  return [x, x + width].map((side) => Math.abs(Math.round(100 * (side - all.x) / all.width)));
}

test('flame graphs', { skip: missingBrowser() }, (t) => withPage(async (page) => {
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  const show = async (recording, ...flags) => {
    await page.goto(pathToFileURL(exported(recording, 'svg', flags)).href);
    assert.equal(await page.locator('parsererror').count(), 0);
    return page.locator('#summary').textContent();
  };

  await t.test('merged, and own time', async () => {
    assert.match(await show(game(), ...zones), /^11.5 ms of zone time/);
    assert.deepEqual(await details(page, 'frame'), ['total 9.00 ms (78.3%) · own 3.00 ms (26.1%)']);
    await show(game(), ...zones, '--view', 'own');
    assert.deepEqual(await details(page, 'draw'), ['own 5.50 ms (47.8%)']);
    assert.deepEqual(await sides(page, boxes(page, 'load')), [0, 26]);
    assert.match(await show(game(), '--metric', 'alloc-bytes'), /^10.0 KiB allocated/);
    assert.match((await details(page, 'paint'))[0], /^total 8.00? KiB \(80.0%\)/);
  });

  await t.test('time order', async () => {
    assert.match(await show(game(), ...zones, '--view', 'time'), /^6 zones in 10.0 ms/);
    assert.deepEqual(await sides(page, boxes(page, 'load')), [40, 80]);
    assert.deepEqual(await sides(page, boxes(page, 'draw').last()), [50, 75]);
    assert.deepEqual(await details(page, 'load'),
      ['3.00 ms · own 3.00 ms · paused for 1.00 ms more · hero.png · 42 · at 0.004000 s']);
    assert.equal(await page.locator('.lane').count(), 2);
    await boxes(page, 'load').locator('rect').click();
    assert.equal(await page.locator('#axis text').first().textContent(), '4.0 ms');
    await page.keyboard.press('Escape');
    const all = await boxes(page, 'all').locator('rect').boundingBox();
    await page.mouse.move(all.x + all.width / 2, all.y + 5);
    await page.mouse.down();
    await page.mouse.move(all.x + all.width, all.y + 5);
    await page.mouse.up();
    assert.deepEqual(await sides(page, boxes(page, 'load')), [0, 60]);
  });

  await t.test('thins short zones, counts them all, and keeps the slow one', async () => {
    const steps = (from) => Array.from({ length: 6000 }, (_, i) => from + 2 * i)
      .flatMap((at) => zone('step', at, at + 1, zone('inner', at, at + 0.5)));
    const marks = [...steps(0), ...zone('step', 12000, 13000), ...steps(13000)];
    assert.match(await show(synthetic([], { marks }), ...zones, '--view', 'time'), /^24,001 zones/);
    const [before, slow, after] = await details(page, 'step');
    for (const many of [before, after]) {
      assert.match(many, /^6,000 zones .* 6.00 ms of these 12.0 ms .* 6,000 more inside/);
    }
    assert.match(slow, /^1.00 ms · own/);
    assert.match(await page.locator('.hint').textContent(), /several zones of under/);
  });

  await t.test('keeps awkward names and texts as text', async () => {
    const marks = awkwardNames.flatMap((name, at) => (
      zone(name, at, at + 1, { at, kind: 'text', value: name })));
    const file = synthetic([], { marks });
    assert.equal(lines(file, zones)['a:b'], 1);
    for (const view of ['merged', 'own', 'time']) {
      await show(file, ...zones, '--view', view);
      const titles = await page.locator('#boxes title').allTextContents();
      for (const name of ['<script>alert(1)</script>', 'line\\nbreak\\x0d', 'bad\\xff\\xc0']) {
        const [title] = titles.filter((text) => text.startsWith(`${name}\n`));
        assert.equal(title.split(name).length, view === 'time' ? 3 : 2);
      }
      assert.equal(await page.locator('script').count(), 1);
    }
  });

  assert.deepEqual(problems, []);
}));
