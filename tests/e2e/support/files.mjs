// Where things are, and scratch folders that vanish when the process ends.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const sourceDir = path.resolve(fileURLToPath(import.meta.url), '../../../..');

/** Whether the build under test has ASan and UBSan. */
export const sanitized = process.env.HOTWICK_SANITIZED === '1';

/** Other projects' test files, on machines that have them. @type {string | undefined} */
export const publicDir = process.env.HOTWICK_PUBLIC_FILES || undefined;

/** @returns {string} The CMake build under test. */
export function buildDir() {
  if (!process.env.HOTWICK_BUILD) throw new Error('Set HOTWICK_BUILD to a build folder.');
  return path.resolve(process.env.HOTWICK_BUILD);
}

/** @param {string} name @returns {string} Its value in the build under test. */
export function cmakeVariable(name) {
  const cache = fs.readFileSync(path.join(buildDir(), 'CMakeCache.txt'), 'utf8');
  return cache.match(new RegExp(`^${name}:\\w+=(.*)$`, 'm'))[1];
}

/** @returns {string} Where compiled programs are kept. They do not depend on the build. */
export function cacheDir() {
  return path.resolve(process.env.HOTWICK_TEST_CACHE || path.join(buildDir(), 'tests/programs'));
}

/**
 * Wraps a function so that it runs once for each value of its argument.
 * @template Key, Value
 * @param {(key: Key) => Value} compute
 * @returns {(key: Key) => Value}
 */
export function memoize(compute) {
  const known = new Map();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key);
  };
}

const scratchRoot = memoize(() => {
  process.umask(0o022);
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'hotwick-test-')));
  if (process.getuid() === 0) fs.chmodSync(root, 0o755);
  process.on('exit', () => fs.rmSync(root, { recursive: true, force: true }));
  return root;
});

/** @returns {string} A new folder, in which the unprivileged user may write too. */
export function tempDir() {
  const dir = fs.mkdtempSync(path.join(scratchRoot(), 'd'));
  fs.chmodSync(dir, 0o777);
  return dir;
}

/** @param {string} name @returns {string} A path in a new folder; the file does not exist yet. */
export function tempFile(name) {
  return path.join(tempDir(), name);
}

/** The checkout may be closed to other users. @param {string} file @returns {string} */
export function readableCopy(file) {
  const copy = tempFile(path.basename(file));
  fs.copyFileSync(file, copy);
  fs.chmodSync(copy, 0o755);
  return copy;
}
