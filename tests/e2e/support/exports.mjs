// What the tests of `hotwick export` share.
import fs from 'node:fs';
import { gunzipSync } from 'node:zlib';

import { tempFile } from './files.mjs';
import { hotwick } from './hotwick.mjs';
import { synthetic } from './synthetic.mjs';

/** @param {string} file @param {string} format @param {string[]} [flags] @returns {string} */
export function exported(file, format, flags = []) {
  const output = tempFile(`out.${format}`);
  hotwick(['export', file, '-o', output, ...flags]);
  return output;
}

/** @param {[string, number][]} pairs @returns {Record<string, number>} */
export function sumByName(pairs) {
  const sums = {};
  for (const [name, value] of pairs) sums[name] = (sums[name] ?? 0) + value;
  return sums;
}

/** @param {import('./hotwick.mjs').Stack[]} stacks @returns {Record<string, number>} */
export function selfTimes(stacks) {
  return sumByName(stacks.map(({ frames, us }) => [frames.at(-1), us]));
}

/** 100 ms of CPU time in two threads, with every kind of frame, and 40 ms of waiting. */
export function smallRecording(options = {}) {
  const main = { name: 'main', file: '/src/app.c', start: 10, line: 12 };
  const parse = { name: 'parse(char const*)', file: '/src/app.c', start: 20, line: 22 };
  const hash = { name: 'hash', file: '/src/hash.h', start: 3, line: 5, inlined: true };
  const times = (count, stack, rest) => Array(count).fill({ stack, us: 1000, ...rest });
  return synthetic([
    ...times(20, [main, parse]),
    ...times(8, [main, { ...parse, line: 25 }]),
    ...times(2, [main, { ...parse, lineFile: '/src/table.inc', line: 900 }]),
    ...times(30, [main, parse, hash]),
    ...times(10, [main, { name: 'libc.so.6+0x1a20', library: true }]),
    ...times(4, [main, { name: 'poll', library: true }], { us: 10000, kind: 'wait' }),
    ...times(25, ['run', { name: 'compress', deopt: 'too big' }], { thread: 'worker' }),
    { stack: ['[kernel]'], us: 5000, kind: 'unseen' },
  ], options);
}

export const awkwardNames = [
  'a;b', '<script>alert(1)</script>', ']]>&amp;"\'', 'line\nbreak\r', 'bad\xff\xc0', 'esc\x1b[2J',
  'not\xef\xbf\xbfxml', '\xe6\x97\xa5\xe6\x9c\xac', 'ends with 12',
];

/** One millisecond in each awkward name, which also name the command, a thread and a warning. */
export function awkwardRecording() {
  const all = awkwardNames.join(' ');
  const samples = awkwardNames.map((name) => (
    { stack: ['main', { name, file: name }], us: 1000, thread: all }));
  return synthetic(samples, { command: all, warnings: [all] });
}

/** 3 ms in `leaf` under 100,000 calls of `descend`, and 1 ms in `main`. */
export function deepRecording() {
  const stack = ['main', ...Array(100000).fill('descend'), 'leaf'];
  return synthetic([{ stack, us: 3000 }, { stack: ['main'], us: 1000 }]);
}

/** @param {string} file A page. @returns {string} The JSON inside it. */
export function packedNames(file) {
  const packed = fs.readFileSync(file, 'utf8').match(/id="names-data">(.*?)</)[1];
  return gunzipSync(Buffer.from(packed, 'base64')).toString();
}
