// Other people's programs, and the reasons for which a test may be skipped.
import fs from 'node:fs';
import path from 'node:path';

import { publicDir } from './files.mjs';

/** @param {string} name @returns {string | undefined} Its path, looked up on PATH if bare. */
export function findTool(name) {
  const dirs = path.isAbsolute(name) ? [''] : process.env.PATH.split(':');
  return dirs.map((dir) => path.join(dir, name)).find((file) => fs.existsSync(file));
}

/**
 * For `{ skip: missing('zstd') }`. CI installs every tool, so it fails on such a skip.
 * @param {...string} names
 * @returns {string | false}
 */
export function missing(...names) {
  const absent = names.find((name) => !findTool(name));
  return absent ? `${absent} is not installed` : false;
}

/**
 * A reason to skip that no package can cure. It is the only kind that CI accepts.
 * @param {string} reason
 */
export function machineLimit(reason) {
  return `machine limit: ${reason.trim()}`;
}

/** @returns {string[] | undefined} The command that runs Go's pprof. */
export function findPprof() {
  const built = fs.readdirSync('/usr/lib')
    .filter((name) => /^go-[\d.]+$/.test(name))
    .map((name) => `/usr/lib/${name}/pkg/tool/linux_amd64/pprof`)
    .find(findTool);
  if (built) return [built];
  return findTool('go') && ['go', 'tool', 'pprof'];
}

/** @returns {string | false} */
export function missingPprof() {
  return findPprof() ? false : "Go's pprof is not installed";
}

/** @returns {string | false} */
export function missingPublicFiles() {
  return publicDir ? false : machineLimit("HOTWICK_PUBLIC_FILES names no other projects' files");
}
