// The stack is right at every instruction, judged against the calls that single-stepping has seen.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { buildDir, missing, program, refused, run } from './support/index.mjs';

const noPtrace = refused([program('ptrace_allowed')]);
const bare = '-fno-asynchronous-unwind-tables';

// Compiler, flags, and the share of stacks that may be cut. None may be wrong.
const builds = [
  ['gcc', '-O0', 0],
  ['gcc', '-O2 -static', 0],
  ['gcc', '-O2 -fuse-ld=mold -fno-omit-frame-pointer', 0],
  ['clang', '-O0 -fuse-ld=lld', 0],
  ['clang', '-O2 -fuse-ld=lld', 0],
  ['gcc', `-O0 ${bare}`, 0],
  ['gcc', `-O2 ${bare} -fcf-protection -Wl,-z,ibtplt`, 0],
  ['gcc', `-O2 ${bare} -s`, 0.01],
  ['clang', `-O2 ${bare} -fno-omit-frame-pointer`, 0],
  ['musl-gcc', '-O2 -static', 0.01],
  ['musl-gcc', '-O2', 0.01],
];

function check(compiler, flags, { from = 'trap', registers = 'all', mayCut = 0 }) {
  const file = program('frame_shapes', { compiler, flags: ['-Wl,-z,lazy', ...flags.split(' ')] });
  const { stdout } = run([path.join(buildDir(), 'tests/e2e/step_stacks'), from, registers, file]);
  const lines = stdout.trim().split('\n');
  const { steps, wrong, cut } = JSON.parse(lines.pop());
  const context = `${wrong} wrong, ${cut} cut of ${steps}\n${lines.sort().slice(-8).join('\n')}`;
  assert.ok(steps > 1000 && wrong === 0 && cut <= mayCut * steps, context);
}

for (const [compiler, flags, mayCut] of builds) {
  const skip = noPtrace || missing(compiler, 'mold', 'ld.lld');
  test(`${compiler} ${flags}`, { skip }, () => check(compiler, flags, { mayCut }));
  if (flags.includes(bare) || compiler === 'musl-gcc') continue;
  test(`${compiler} ${flags}, with a sleeper's registers`, { skip },
    () => check(compiler, flags, { registers: 'sleeper', mayCut: 0.1 }));
}

test('from the first instruction of the loader', { skip: noPtrace },
  () => check('gcc', '-O2', { from: 'start' }));
