import fs from 'node:fs';
import path from 'node:path';

import {
  engines, missing, recordCommand, run, tempDir, withKernelTimes, workload,
} from '../tests/e2e/support/index.mjs';
import { interleave, markdownTable, median, progress, quartiles } from './results.mjs';

const MOST_SLOWDOWN = 1.1;

const bare = { name: 'Bare', wrap: (command) => command };

function hotwickWith(setup, ...flags) {
  return {
    name: `Hotwick ${flags.join(' ') || 'without --alloc'}, ${setup.name}`,
    skip: setup.skip,
    wrap: (command, output) => recordCommand(command, { ...setup, output, flags }),
  };
}

// heaptrack keeps to the process that it starts, so the program has to time itself.
function measure(subject) {
  const script = `dofile(${JSON.stringify(workload('trees.lua'))}) print("cpu", os.clock())`;
  const folder = tempDir();
  const whole = withKernelTimes(
    subject.wrap(['/usr/bin/lua5.4', '-e', script], path.join(folder, 'recording')));
  const { stdout } = run(whole.command, { timeout: 600e3 });
  fs.rmSync(folder, { recursive: true });
  return { program: Number(stdout.match(/^cpu\t(.*)$/m)[1]), whole: whole.read().cpuUs / 1e6 };
}

/** Each subject's CPU time over that of the bare run in the same round. */
function compare(subjects, rounds) {
  const usable = subjects.filter(({ skip }) => !skip);
  const figures = interleave([bare, ...usable], rounds, measure);
  return usable.map(({ name }) => {
    const ratios = (part) => figures[name].map((each, i) => each[part] / figures.Bare[i].program);
    return { name, rounds, program: ratios('program'), whole: ratios('whole') };
  });
}

const times = (ratio) => `${ratio.toFixed(ratio < 2 ? 3 : 1)}x`;
const middleHalf = (ratios) => quartiles(ratios).map(times).join(' to ');

/** @type {import('./results.mjs').Part} */
export const alloc = {
  title: 'Allocation profile of trees.lua',
  measure(quick) {
    progress('sampled');
    const subjects = engines().map((setup) => hotwickWith(setup, '--alloc'));
    const floor = hotwickWith(engines().find(({ skip }) => !skip));
    const rows = compare([floor, ...subjects], quick ? 1 : 21);
    const sampled = rows.slice(1);
    progress('every block');
    const complete = compare([
      hotwickWith(engines().find(({ skip }) => !skip), '--alloc=1'),
      {
        name: 'heaptrack',
        skip: missing('heaptrack'),
        wrap: (command, output) => ['heaptrack', '-o', output, ...command],
      },
    ], quick ? 1 : 9);

    const table = markdownTable(
      ['Profiler', 'Rounds', 'Program', 'Middle half', 'Program and profiler'],
      [...rows, ...complete].map(({ name, rounds, program, whole }) =>
        [name, rounds, times(median(program)), middleHalf(program), times(median(whole))]));
    return {
      text: `Median CPU time, over the bare program's. Hotwick samples the CPU too.\n\n${table}`,
      targets: sampled.map(({ name, program }) => ({
        goal: `--alloc with live tracking: at most ${MOST_SLOWDOWN}x`,
        subject: name,
        figure: times(median(program)),
        spread: middleHalf(program),
        met: median(program) <= MOST_SLOWDOWN,
        withinNoise: quartiles(program).filter((ratio) => ratio > MOST_SLOWDOWN).length === 1,
      })),
    };
  },
};
