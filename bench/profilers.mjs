// Hotwick's engines and its peers behind one interface. All are asked for the same rate.
import fs from 'node:fs';

import {
  engines, memoize, missing, recordCommand, reportJson, run, tempDir, tempFile, withKernelTimes,
} from '../tests/e2e/support/index.mjs';

/**
 * @typedef {object} Profiler
 * @property {string} name
 * @property {string | false} skip
 * @property {boolean} [ours]
 * @property {(file: string) => string[]} [inside] Goes right before the program.
 * @property {(command: string[], file: string) => string[]} record
 * @property {(file: string, executable: string) => string[]} [topList] Unless recording prints it.
 * @property {(file: string, stderr: string) => number} samples
 */

export const DEFAULT_HZ = 997;

// Keeps perf's copies of the profiled binaries out of the home folder.
const perfCommand = memoize(() => ['perf', '--buildid-dir', tempDir()]);

function perfProblem() {
  const probe = ['perf', 'record', '-qN', '-o', tempFile('probe'), 'true'];
  return missing('perf') || (run(probe, { status: null }).status !== 0 && 'it cannot record here');
}

/** @type {() => Profiler[]} */
export const profilers = memoize(() => [
  ...engines().map((setup) => ({
    name: `Hotwick, ${setup.name}`,
    skip: setup.skip,
    ours: true,
    record: (command, output) => recordCommand(command, { ...setup, output }),
    samples: (file) => reportJson(file).samples,
  })),
  {
    name: 'perf',
    skip: perfProblem(),
    record: (command, file) => [
      ...perfCommand(), 'record', '--call-graph', 'dwarf', '-F', `${DEFAULT_HZ}`, '-o', file,
      '--', ...command,
    ],
    topList: (file) => [...perfCommand(), 'report', '--stdio', '-i', file],
    samples: (_, stderr) => Number(stderr.match(/\((\d+) samples\)/)[1]),
  },
  {
    name: 'gperftools',
    skip: missing('google-pprof'),
    inside: (file) => [
      'env', 'LD_PRELOAD=libprofiler.so.0', `CPUPROFILE=${file}`,
      `CPUPROFILE_FREQUENCY=${DEFAULT_HZ}`,
    ],
    record: (command) => command,
    topList: (file, executable) => ['google-pprof', '--text', executable, file],
    samples: (_, stderr) => Number(stderr.match(/interrupts\S* = (\d+)/)[1]),
  },
]);

/** @returns {Profiler[]} Those that work on this machine. */
export function usableProfilers() {
  return profilers().filter(({ skip }) => !skip);
}

/**
 * Records a command, and measures the program and the whole from outside.
 * @template Figure
 * @param {Profiler} profiler
 * @param {string[]} command
 * @param {(recording: Recording) => Figure} use The file lasts as long as this call.
 * @returns {Figure}
 *
 * @typedef {import('../tests/e2e/support/programs.mjs').KernelTimes} Times
 * @typedef {{file: string, stdout: string, stderr: string, program: Times, whole: Times}} Recording
 */
export function withRecording(profiler, command, use) {
  const file = tempFile('recording');
  const program = withKernelTimes([...profiler.inside?.(file) ?? [], ...command]);
  const whole = withKernelTimes(profiler.record(program.command, file));
  const { stdout, stderr } = run(whole.command, { timeout: 600e3 });
  const figure = use({ file, stdout, stderr, program: program.read(), whole: whole.read() });
  fs.rmSync(file, { force: true });
  return figure;
}
