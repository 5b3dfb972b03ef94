// Recordings set against the truth. Tests and benchmarks measure alike, and differ in their bounds.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';

import { folded, record, reportJson, timeUnder, timeWhere } from './hotwick.mjs';
import { program, withKernelTimes } from './programs.mjs';
import { assertCpuTime, LONGEST_STALL_US } from './statistics.mjs';

/** @param {string} executable @returns {string} What its entry point is called once stripped. */
function unnamedEntry(executable) {
  const entryOffset = 24;
  const entry = fs.readFileSync(executable).readBigUInt64LE(entryOffset);
  return `${path.basename(fs.realpathSync(executable))}+0x${entry.toString(16)}`;
}

/**
 * @param {import('./hotwick.mjs').Stack[]} stacks
 * @returns {number} The [unsampled] time that a stall of the machine can explain.
 */
export function stalledUs(stacks) {
  return Math.min(timeUnder(stacks, '[unsampled]'), LONGEST_STALL_US);
}

const threadRoots = /^(_start|_dl_start_user|_*clone3?)$/;
const timeWithoutStack = /^\[(kernel|lost|unsampled)\]$/;

/**
 * Records one of `realPrograms`.
 * @param {{path: string, args: () => string[]}} real
 * @param {import('./setups.mjs').Setup} setup
 */
export function measureCoverage(real, setup) {
  const timed = withKernelTimes([real.path, ...real.args()]);
  const { file, stdout } = record(timed.command, setup);
  const [stacks, report, kernel] = [folded(file), reportJson(file), timed.read()];
  const entry = unnamedEntry(real.path);
  const isRooted = (frames) => (frames[0] === entry || threadRoots.test(frames[0]))
    && !frames.includes('[truncated]');
  const sampled = stacks.filter(({ frames }) => !timeWithoutStack.test(frames[0]));
  const sampledUs = timeWhere(sampled);
  return {
    stdout,
    report,
    kernel,
    totalUs: timeWhere(stacks),
    stalledUs: stalledUs(stacks),
    strayStacks: sampled.filter(({ frames }) => !isRooted(frames)),
    /** Of the sampled time, the share whose stack starts at a thread's true root. */
    rooted: timeWhere(sampled, isRooted) / sampledUs,
    /** The sampled time, as a share of what the engine should see. */
    covered: sampledUs / (report.engine === 'perf' ? kernel.userUs : kernel.cpuUs),
  };
}

/**
 * Records known_split.c, and returns each part's true and measured share.
 * @param {number} rounds
 * @param {import('./setups.mjs').Setup} setup
 */
export function measureSplit(rounds, setup) {
  const { file, stdout } = record([program('known_split'), String(rounds)], setup);
  const truth = Object.entries(JSON.parse(stdout));
  const trueUs = truth.reduce((sum, [, us]) => sum + us, 0);
  const stacks = folded(file);
  const totalUs = timeWhere(stacks);
  return {
    trueUs,
    stalledShare: stalledUs(stacks) / totalUs,
    report: reportJson(file),
    parts: truth.map(([name, us]) =>
      ({ name, expected: us / trueUs, measured: timeUnder(stacks, name) / totalUs })),
  };
}

/**
 * Checks the time under a function against the CPU time that it used in one unbroken stretch.
 * A busy machine can stall a thread, or run it between ticks; that must then show as [unsampled].
 * @param {import('./hotwick.mjs').Stack[]} stacks @param {string} name @param {number} trueUs
 * @param {(frames: string[]) => boolean} [counts] Which stacks count, if not those with the name.
 */
export function assertTimeUnder(stacks, name, trueUs, counts = (frames) => frames.includes(name)) {
  const [seenUs, unseenUs] = [timeWhere(stacks, counts), timeUnder(stacks, '[unsampled]')];
  assert.ok(seenUs > 0, `${name} has no time, and ${unseenUs} us are unsampled`);
  assertCpuTime(seenUs, trueUs, name,
    { under: Math.min(unseenUs, Math.max(trueUs / 2, LONGEST_STALL_US)) });
}
