import fs from 'node:fs';
import { pathToFileURL } from 'node:url';

import { exported } from '../tests/e2e/support/exports.mjs';
import { withPage } from '../tests/e2e/support/index.mjs';
import { bigRecording } from './big_recording.mjs';
import { markdownTable, median, progress, worstCase } from './results.mjs';

const ms = (value) => `${value.toFixed(0)} ms`;

async function timePage(page, file) {
  const times = {};
  const time = async (name, action) => {
    const start = performance.now();
    await action();
    await page.evaluate('new Promise((done) => requestAnimationFrame(() => setTimeout(done)))');
    times[name] = performance.now() - start;
  };
  await page.goto('about:blank');
  await time('Open', async () => {
    await page.goto(pathToFileURL(file).href);
    // This looks at every frame, where a locator would wait up to half a second between looks.
    await page.waitForFunction(() => globalThis.document.querySelector('[aria-selected=true]'));
  });
  const keys
    = { 'Bottom-up': 'b', Functions: '2', Zones: '4', 'Slowest frame': 'n', Clear: 'Escape' };
  for (const [name, key] of Object.entries(keys)) await time(name, () => page.keyboard.press(key));
  return times;
}

/** @type {import('./results.mjs').Part} */
export const page = {
  title: 'The page',
  async measure(quick) {
    const count = quick ? 1e4 : 1e6, rounds = [];
    progress('making the recording');
    const recording = bigRecording(count, count), start = performance.now();
    const file = exported(recording, 'html'), writing = performance.now() - start;
    await withPage(async (tab) => {
      while (rounds.length < (quick ? 1 : 5)) rounds.push(await timePage(tab, file));
    });
    const steps = Object.keys(rounds[0]), size = (fs.statSync(file).size / 1e6).toFixed(1);
    return {
      text: `${count} samples and as many zones make a page of ${size} MB in ${ms(writing)}. \
These are medians of ${rounds.length} in headless Chromium, each up to the next picture.\n\n\
${markdownTable(steps, [steps.map((step) => ms(median(rounds.map((each) => each[step]))))])}`,
      targets: [worstCase('The page is usable within 2 s', `${rounds.length} openings`,
        rounds.map(({ Open }) => Open), { atMost: 2000 }, ms)],
    };
  },
};
