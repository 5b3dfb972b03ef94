// The real speedscope, in a browser.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';

import { sumByName } from './exports.mjs';
import { sourceDir } from './files.mjs';

/**
 * Loads the file, and has speedscope save what it understood.
 * @param {import('playwright-core').Page} page @param {string} file
 * @returns {Promise<Record<string, number>[]>} For each profile, the self times by name.
 */
export async function speedscopeTimes(page, file) {
  const home = path.join(sourceDir, 'node_modules/speedscope/dist/release/index.html');
  await page.goto(pathToFileURL(home).href);
  await page.locator('input[type=file]').first().setInputFiles(file);
  const [download] = await Promise.all([
    page.waitForEvent('download'), page.getByText('Export').click()]);
  const { shared, profiles } = JSON.parse(fs.readFileSync(await download.path(), 'utf8'));
  return profiles.map(({ unit, events }) => {
    assert.equal(unit, 'microseconds');
    const [open, spans] = [[], []];
    events.forEach(({ type, frame, at }, i) => {
      if (open.length) spans.push([shared.frames[open.at(-1)].name, at - events[i - 1].at]);
      if (type === 'O') open.push(frame);
      else open.pop();
    });
    return sumByName(spans.filter(([name, us]) => us && name !== '(idle)'));
  });
}
