// How often `hotwick diff` raises a false alarm, and how often it finds a planted slowdown.
import path from 'node:path';

import {
  engines, hotwick, recordCommand, run, sourceDir, start, tempDir, withKernelTimes,
} from '../tests/e2e/support/index.mjs';
import { markdownTable, median, percent, progress, range } from './results.mjs';

const SLOWED = 'checksum';
const EXTRA_PERCENT = 25;
const AT_ONCE = 2;

/** @param {string} folder @returns {string} */
function buildWorkload(folder) {
  const executable = path.join(folder, 'workload');
  run(['gcc', '-O2', '-g', '-I', path.join(sourceDir, 'include'),
    path.join(sourceDir, 'bench/diff_workload.c'), '-lm', '-o', executable]);
  return executable;
}

/** @param {string} workload @param {number} seconds @returns {number} The jobs that fill them. */
function jobsFor(workload, seconds) {
  const trial = 300;
  const timed = withKernelTimes([workload, `${trial}`]);
  run(timed.command);
  return Math.ceil(trial * seconds * 1e6 / timed.read().cpuUs);
}

/** @param {string[][]} commands They start in this order. */
async function runAll(commands) {
  const waiting = [...commands];
  async function work() {
    for (let command; (command = waiting.shift());) {
      if (waiting.length % 30 === 0) progress(`${waiting.length} recordings to go`);
      const { status, stderr } = await start(command).finished;
      if (status !== 0) throw new Error(`${command.join(' ')} failed:\n${stderr}`);
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

/** @param {string[]} before @param {string[]} after @returns {any} */
function compare(before, after) {
  const args = ['diff', '--json', ...before, '--vs', ...after];
  return JSON.parse(hotwick(args, { status: null }).stdout);
}

const called = ({ regressions, improvements }) => [...regressions, ...improvements];
const isSlowed = ({ name }) => name === SLOWED;

/**
 * @param {{base: string, same: string, slow: string}[]} trials
 * @param {number} repeats Each comparison takes this many trials, and no trial is in two.
 */
function judge(trials, repeats) {
  const groups = Array.from({ length: Math.floor(trials.length / repeats) },
    (_, i) => trials.slice(i * repeats, (i + 1) * repeats));
  const against = (key) => groups.map((group) =>
    compare(group.map(({ base }) => base), group.map((trial) => trial[key])));
  const [same, slow] = [against('same'), against('slow')];
  return {
    repeats,
    same,
    count: groups.length,
    alarms: same.filter((diff) => called(diff).length).length,
    found: slow.filter(({ regressions }) => regressions.some(isSlowed)).length,
    blamed: slow.filter((diff) =>
      called(diff).some((row) => !isSlowed(row) && row.name !== 'verify')).length,
  };
}

/** @param {any[]} diffs Of identical runs. @returns {string} */
function describeRuns(diffs) {
  const seconds = diffs.map(({ totals }) => totals.functions.before / 1e6);
  const shares = diffs.map((diff) =>
    [...diff.others, ...called(diff)].find(isSlowed).before / diff.totals.functions.before);
  const drifts = diffs.map(({ totals: { functions } }) =>
    Math.abs(functions.after / functions.before - 1));
  return `A run took ${range(seconds, (each) => each.toFixed(1))} s, of which \`${SLOWED}\` had \
${percent(median(shares))}. The two runs of an identical pair differed by \
${percent(median(drifts))} at the median, and by ${percent(Math.max(...drifts))} at most.`;
}

/** @type {import('./results.mjs').Part} */
export const diff = {
  title: 'False alarms and findings of diff (15 minutes; runs only when named)',
  async measure(quick) {
    const setup = engines().find(({ expectedEngine }) => expectedEngine === 'perf');
    if (setup.skip) return { text: `Left out: ${setup.skip}.`, targets: [] };
    const folder = tempDir();
    const workload = buildWorkload(folder);
    const jobs = jobsFor(workload, quick ? 1 : 5);
    const trials = Array.from({ length: quick ? 3 : 100 }, (_, i) => Object.fromEntries(
      ['same', 'base', 'slow'].map((key) => [key, path.join(folder, `${key}-${i}.hwk`)])));
    await runAll(trials.flatMap((trial) => Object.entries(trial).map(([key, output]) =>
      recordCommand([workload, `${jobs}`, `${key === 'slow' ? EXTRA_PERCENT : 0}`],
        { ...setup, output, flags: ['--alloc'] }))));

    const results = [1, 3].map((repeats) => judge(trials, repeats));
    const [{ count, alarms, found, same }] = results;
    const table = markdownTable(
      ['Runs on each side', 'Comparisons', 'False alarms', 'Slowdown found', 'Other rows blamed'],
      results.map((each) => [each.repeats, each.count, each.alarms, each.found, each.blamed]));
    const target = (goal, hits, met) =>
      ({ goal, subject: 'diff', figure: `${hits} of ${count}`, spread: '', met });
    return {
      text: `bench/diff_workload.c, ${AT_ONCE} recordings at a time. A false alarm is any \
regression or improvement between identical runs. ${describeRuns(same)}\n\n${table}`,
      targets: [
        target('False alarms: at most 5 of 100', alarms, alarms <= 0.05 * count),
        target(`A fifth of the run, ${EXTRA_PERCENT}% slower: found in 90 of 100`, found,
          found >= 0.9 * count),
      ],
    };
  },
};
