// Real programs that repeat their workload, in one process, for a given time.
import {
  memoize, realPrograms, run, withKernelTimes, workload,
} from '../tests/e2e/support/index.mjs';

const pathOf = (wanted) => realPrograms.find(({ name }) => name === wanted).path;

function sqlite(repeats) {
  const once = ['.open :memory:', `.read ${workload('query.sql')}`];
  return [pathOf('sqlite3'), ':memory:', ...Array(repeats).fill(once).flat()];
}

// The shell of SQLite has no loop, so its repeats are counted out beforehand.
const sqliteSeconds = memoize(() => {
  const timed = withKernelTimes(sqlite(2));
  run(timed.command);
  return timed.read().cpuUs / 2e6;
});

/** @type {{name: string, command: (seconds: number) => string[]}[]} */
export const longRuns = [
  { name: 'sqlite3', command: (seconds) => sqlite(Math.ceil(seconds / sqliteSeconds())) },
  {
    name: 'lua5.4',
    command: (seconds) => [pathOf('lua5.4'), '-e',
      `while os.clock() < ${seconds} do dofile([[${workload('mixed.lua')}]]) end`],
  },
  {
    name: 'python3',
    command: (seconds) => [pathOf('python3'), '-c',
      `import runpy, sys, time
while time.process_time() < ${seconds}: runpy.run_path(sys.argv[1])`,
      workload('mixed.py')],
  },
];
