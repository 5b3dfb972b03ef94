// Margins for judging sampled numbers. Four standard deviations fail one check in 16,000.
import assert from 'node:assert/strict';

/**
 * @param {number} share The true share, from 0 to 1.
 * @param {number} samples How many samples the whole is made of.
 * @returns {number} Four standard deviations of the measured share.
 */
export function shareMargin(share, samples) {
  return 4 * Math.sqrt(share * (1 - share) / samples);
}

/**
 * @param {number} actual @param {number} expected @param {number} margin @param {string} what
 * @param {{under?: number, over?: number}} [excused] What is allowed beyond the margin.
 */
export function assertNear(actual, expected, margin, what, { under = 0, over = 0 } = {}) {
  assert.ok(expected - actual <= margin + under && actual - expected <= margin + over,
    `${what} is ${actual}, not within -${margin + under} and +${margin + over} of ${expected}`);
}

/**
 * How far the sampled time of one unbroken piece of work may be from the CPU time that it used.
 * Each end may be off by a sample of the slowest kernel tick, and a virtual machine adds to that.
 * @param {number} trueUs
 */
export function cpuTimeMargin(trueUs) {
  return 20_000 + 0.15 * trueUs;
}

/** A busy host can stall a virtual CPU for nearly this long, while threads' CPU clocks run on. */
export const LONGEST_STALL_US = 150_000;

/**
 * @param {number} actualUs @param {number} expectedUs @param {string} what
 * @param {{under?: number, over?: number}} [excusedUs]
 */
export function assertCpuTime(actualUs, expectedUs, what, excusedUs) {
  assertNear(actualUs, expectedUs, cpuTimeMargin(expectedUs), `the time in ${what}`, excusedUs);
}

/** @param {number} seed @returns {(limit: number) => number} Whole numbers below the limit. */
export function seededRandom(seed) {
  let state = Math.imul(seed, 0x9e3779b9);
  return (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    return Math.floor((state >>> 0) / 2 ** 32 * limit);
  };
}
