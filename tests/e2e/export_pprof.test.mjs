// The pprof export, as Go's pprof reads it.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import {
  awkwardRecording, deepRecording, exported, selfTimes, smallRecording, sumByName,
} from './support/exports.mjs';
import {
  assertNear, engines, findPprof, folded, missingPprof, program, record, run, timeWhere,
} from './support/index.mjs';

const options = { skip: missingPprof() };

function pprof(file, ...flags) {
  const { stdout, stderr } = run([...findPprof(), ...flags, file]);
  assert.equal(stderr, '');
  return stdout;
}

// Self time in microseconds, by name.
function top(file) {
  const rows = pprof(file, '-top', '-unit=ns', '-nodefraction=0')
    .matchAll(/^ *(\d+)ns +\S+% +\S+% +\S+ +\S+% +(.*?)(?: \((?:partial-)?inline\))?$/gm);
  return sumByName(Array.from(rows, ([, ns, name]) => [name, ns / 1000]));
}

test('pprof shows our names and times', options, () => {
  const file = smallRecording();
  for (const metric of ['cpu', 'wall']) {
    const flags = ['--metric', metric];
    const output = exported(file, 'pprof', flags);
    assert.deepEqual(top(output), selfTimes(folded(file, flags)));
    assert.match(pprof(output, '-top'),
      RegExp(`^File: app\nBuild ID: 0123abcd\n[^]*Type: ${metric}`));
  }
});

test('it holds lines, inlining, mappings, labels and warnings', options, () => {
  const output = exported(smallRecording({ lost: 3 }), 'pprof');
  const raw = pprof(output, '-raw');
  assert.match(raw, /PeriodType: cpu nanoseconds\nPeriod: 1000000\nTime: 2023-11-1/);
  assert.match(raw, /samples\/count cpu\/nanoseconds/);
  assert.match(raw, /hash \/src\/hash.h:5\b.* s=3.*\n +parse\(char const\*\) \/src\/app.c:22\b/);
  assert.match(raw, /parse\(char const\*\) \/src\/table.inc:900\b/);
  assert.match(raw, /\/lib\/libc.so.6 c0ffee \[FN]\[FL]\[LN]\[IN]/);
  assert.match(pprof(output, '-comments'), /Warning: The recording lost 3 samples/);
  assert.match(pprof(output, '-top', '-sample_index=samples'), /Total samples = 95\b/);
  for (const tag of ['thread=worker', 'tid=^101$']) {
    assert.match(pprof(output, '-top', `-tagfocus=${tag}`), /accounting for 25ms/);
  }
  assert.match(pprof(output, '-top', '-tagfocus=process=app'), /accounting for 100ms/);
});

test('awkward names arrive as valid UTF-8', options, () => {
  const traces = pprof(exported(awkwardRecording(), 'pprof'), '-traces');
  for (const name of ['a;b', '<script>alert(1)</script>', 'line\nbreak', 'bad\ufffd\ufffd', '日本']) {
    assert.ok(traces.includes(`1ms   ${name}`), name);
  }
});

test('a stack of 100,000 frames arrives whole', options, () => {
  const output = exported(deepRecording(), 'pprof');
  assert.deepEqual(top(output), { leaf: 3000, main: 1000 });
  assert.equal(pprof(output, '-traces').match(/descend/g).length, 100000);
});

for (const setup of engines()) {
  test(`a real recording arrives with our times: ${setup.name}`,
    { skip: options.skip || setup.skip }, () => {
      const { file } = record([program('family'), program('spin'), '50'],
        { ...setup, flags: ['--wall'] });
      for (const flags of [[], ['--metric', 'wall'], ['--thread', '* worker']]) {
        const [theirs, ours] = [top(exported(file, 'pprof', flags)), folded(file, flags)];
        assert.ok(theirs.first_work > 0);
        assertNear(Object.values(theirs).reduce((a, b) => a + b), timeWhere(ours), 1, 'the total');
        // Folded stacks are rounded one by one.
        for (const [name, us] of Object.entries(selfTimes(ours))) {
          assertNear(theirs[name] ?? 0, us, ours.length, name);
        }
      }
    });
}
