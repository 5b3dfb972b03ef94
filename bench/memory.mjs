import fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';

import { start, tempFile } from '../tests/e2e/support/index.mjs';
import { longRuns } from './long_runs.mjs';
import { usableProfilers } from './profilers.mjs';
import { markdownTable, percent, progress, worstCase } from './results.mjs';

// A program keeps reaching new code for a while, and each new address takes some memory.
export const FLAT_GROWTH = 0.1;

/** @param {number} pid @returns {{resident: number, heap: number}} In MiB. */
export function memoryOf(pid) {
  const status = fs.readFileSync(`/proc/${pid}/status`, 'utf8');
  const field = (name) => status.match(new RegExp(`^${name}:\\s*(\\d+)`, 'm'))[1] / 1024;
  return { resident: field('VmRSS'), heap: field('RssAnon') };
}

async function watch(profiler, command, [earlySeconds, lateSeconds]) {
  const { child, finished }
    = start(profiler.record(command, tempFile('recording')), { timeout: 600e3 });
  await setTimeout(1000 * earlySeconds);
  const early = memoryOf(child.pid);
  await setTimeout(1000 * (lateSeconds - earlySeconds));
  const late = memoryOf(child.pid);
  child.kill('SIGTERM');
  await finished;
  return { profiler, early, late, growth: late.resident / early.resident - 1 };
}

/** @type {import('./results.mjs').Part} */
export const memory = {
  title: 'Collector memory',
  async measure(quick) {
    const moments = quick ? [1, 2] : [10, 100];
    const profilers = usableProfilers().filter(({ ours }) => ours);
    const runs = [];
    for (const { name, command } of longRuns) {
      progress(name);
      const outlasting = command(2 * moments[1]);
      // Memory does not depend on the load, so the engines run side by side.
      const watched = await Promise.all(profilers.map((each) => watch(each, outlasting, moments)));
      runs.push(...watched.map((each) => ({ ...each, name })));
    }

    const cell = ({ resident, heap }) => `${resident.toFixed(1)} (${heap.toFixed(1)})`;
    const table = markdownTable(
      ['Program', 'Profiler', ...moments.map((seconds) => `At ${seconds} s`), 'Growth'],
      runs.map(({ name, profiler, early, late, growth }) =>
        [name, profiler.name, cell(early), cell(late), percent(growth)]));
    return {
      text: `Resident MiB, with the part that is neither rings nor files in brackets.\n\n${table}`,
      targets: profilers.map((profiler) => worstCase(
        `Collector memory: flat from ${moments.join(' s to ')} s (within ${100 * FLAT_GROWTH}%)`,
        `${profiler.name}, ${longRuns.length} programs`,
        runs.filter((each) => each.profiler === profiler).map(({ growth }) => growth),
        { atMost: FLAT_GROWTH }, percent)),
    };
  },
};
