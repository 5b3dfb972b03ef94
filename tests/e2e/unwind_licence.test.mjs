// Only the two objects of libiberty that may be linked into any program are. See docs/symbols.md.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { buildDir, cmakeVariable, run } from './support/index.mjs';

test("the demanglers need none of libiberty's other objects", () => {
  const library = cmakeVariable('IBERTY_LIBRARY');
  const symbols = (...args) => run(['nm', '-AP', '--defined-only', ...args]).stdout.split('\n')
    .map((line) => line.match(/^(.*): (\S+) [TRD] /)).filter(Boolean);
  const linked = new Set(symbols(path.join(buildDir(), 'bin/hotwick')).map((match) => match[2]));
  const offered = symbols(library).map(([, file, name]) => [file.match(/\[(.*)\]/)[1], name]);
  // An object is linked whole. Some of its names, such as xmalloc, are ours too.
  const absent = new Set(offered.filter(([, name]) => !linked.has(name)).map(([file]) => file));
  const whole = offered.filter(([file, name]) => !absent.has(file) && !name.startsWith('x'));
  assert.deepEqual([...new Set(whole.map(([file]) => file))].sort(),
    ['cp-demangle.o', 'rust-demangle.o']);
});
