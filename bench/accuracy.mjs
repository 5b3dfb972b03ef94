import {
  allSetups, measureCoverage, measureSplit, program, realPrograms, run, withKernelTimes,
} from '../tests/e2e/support/index.mjs';
import { markdownTable, percent, progress, worstCase } from './results.mjs';

const points = (share) => `${(100 * share).toFixed(2)} points`;

/** @returns {import('./results.mjs').Result} */
function coverage(setups, programs) {
  const [rows, targets] = [[], []];
  for (const setup of setups) {
    progress(`real programs: ${setup.name}`);
    const runs = programs.map((real) => ({ real, ...measureCoverage(real, setup) }));
    const totalRatio = ({ totalUs, kernel }) => totalUs / kernel.cpuUs;
    rows.push(...runs.map((each) => [each.real.name, setup.name, each.report.samples,
      ...[each.rooted, each.covered, totalRatio(each)].map(percent)]));
    targets.push(
      worstCase('Stacks that reach the root: at least 99%', setup.name,
        runs.map(({ rooted }) => rooted), { atLeast: 0.99 }, percent),
      worstCase("Time with stacks: at least 95% of the kernel's", setup.name,
        runs.map(({ covered }) => covered), { atLeast: 0.95 }, percent),
      worstCase("Total: within 3% of the kernel's", setup.name,
        runs.map((each) => Math.abs(totalRatio(each) - 1)), { atMost: 0.03 }, percent));
  }
  const head = ['Program', 'Run as', 'Samples', 'Reach the root', 'Time with stacks', 'Total'];
  return {
    text: `Time with stacks is set against the kernel's user time under the perf engine, and \
against user plus system time under the signal engine.\n\n${markdownTable(head, rows)}`,
    targets,
  };
}

/** @param {number} seconds @returns {number} The rounds of known_split.c that take so long. */
function roundsFor(seconds) {
  const trial = 20;
  const timed = withKernelTimes([program('known_split'), `${trial}`]);
  run(timed.command);
  return Math.ceil(trial * seconds * 1e6 / timed.read().cpuUs);
}

/** @returns {import('./results.mjs').Result} */
function shares(setups, seconds) {
  const rounds = roundsFor(seconds);
  const runs = setups.map((setup) => {
    progress(`known_split: ${setup.name}`);
    return { setup, ...measureSplit(rounds, setup) };
  });
  const table = markdownTable(['Run as', 'CPU time', ...runs[0].parts.map(({ name }) => name)],
    runs.map(({ setup, trueUs, parts }) => [setup.name, `${(trueUs / 1e6).toFixed(1)} s`,
      ...parts.map(({ measured, expected }) => `${percent(measured)} (${percent(expected)})`)]));
  return {
    text: `Shares in tests/programs/known_split.c, with the truth in brackets.\n\n${table}`,
    targets: runs.map(({ setup, parts }) => {
      const allowed = setup.expectedEngine === 'perf' ? 2 : 3;
      return worstCase(`Shares: within ${allowed} points of the truth`, setup.name,
        parts.map(({ measured, expected }) => Math.abs(measured - expected)),
        { atMost: allowed / 100 }, points);
    }),
  };
}

/** @type {import('./results.mjs').Part} */
export const accuracy = {
  title: 'Accuracy',
  measure(quick) {
    const setups = allSetups().filter(({ skip }) => !skip);
    const results = [
      coverage(setups, quick ? realPrograms.slice(0, 1) : realPrograms),
      shares(setups, quick ? 1 : 20),
    ];
    const leftOut = allSetups().filter(({ skip }) => skip)
      .map(({ name, skip }) => `Left out ${name}: ${skip}.`);
    return {
      text: [...results.map(({ text }) => text), ...leftOut].join('\n\n'),
      targets: results.flatMap(({ targets }) => targets),
    };
  },
};
