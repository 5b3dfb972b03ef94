// Registered code has its names in a program's own profile and in a recording of it, made at once.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { exported } from './support/exports.mjs';
import {
  buildDir, engines, folded, machineLimit, program, record, reportJson, run, stalledUs, tempFile,
  timeUnder, timeWhere,
} from './support/index.mjs';

const jit = path.join(buildDir(), 'tests/e2e/tiny_jit');
const STEP_US = 80_000;

function assertNamed(file, { withChild }) {
  const stacks = folded(file), leastUs = Math.max(STEP_US / 8 - stalledUs(stacks), 0);
  // A busy machine leaves much time unsampled, so this asks mainly that no name has another's time.
  const assertSteps = (us, steps, what) =>
    assert.ok(us > leastUs && us < (1.3 * steps + 0.4) * STEP_US, `${what} has ${us} us`);
  const called = (...names) => timeWhere(stacks, (frames) =>
    frames.includes('main') && frames.join(';').endsWith(`;${names.join(';')}`));
  assertSteps(called('jit_run', 'first'), 2, 'the first name');
  assertSteps(called('jit_run', 'second', 'native_callee'), 1, 'the second name');
  assertSteps(called('jit_run', '[unknown]'), 1, 'the retired code');
  assert.equal(called('first', 'native_callee'), 0);
  assert.ok(called('second') < STEP_US / 4);
  if (withChild) assertSteps(called('jit_run', 'inherited'), 1, 'the child');
  else assert.equal(timeUnder(stacks, 'inherited'), 0);
  assert.deepEqual(reportJson(file).zones.map(({ name, count }) => [name, count]), [['steps', 1]]);

  const { nodes } = JSON.parse(
    fs.readFileSync(exported(file, 'cpuprofile', ['--focus', 'first']), 'utf8'));
  const [node] = nodes.filter(({ callFrame }) => callFrame.functionName === 'first')
    .sort((a, b) => b.hitCount - a.hitCount);
  assert.deepEqual(node.callFrame, {
    functionName: 'first', scriptId: '7', url: 'file:///app.js', lineNumber: 9, columnNumber: 2,
  });
  assert.equal(node.deoptReason, 'too hot');
  assert.ok(node.positionTicks.some(({ line }) => line === 11 || line === 12));
  assert.ok(node.positionTicks.every(({ line }) => line >= 11 && line <= 13));
}

for (const outer of engines()) {
  for (const inner of engines()) {
    const name = `${inner.engine} inside, ${outer.engine} outside`;
    test(name, { skip: outer.skip || inner.skip }, (context) => {
      const own = tempFile('own.hwk');
      const { file, status, stdout, stderr } = record([jit, inner.engine, own], {
        ...outer, status: null,
      });
      if (/locked memory/.test(stderr)) {
        context.skip(machineLimit('the locked memory suffices for only one set of perf rings'));
        return;
      }
      assert.equal(status, 0, stderr);
      assert.equal(stdout, `${inner.engine}\n`);
      assertNamed(own, { withChild: false });
      assertNamed(file, { withChild: true });
    });
  }
}

test('alone, under a filter that kills for perf_event_open', () => {
  const own = tempFile('own.hwk');
  const filter = program('without_perf', { flags: ['-DREFUSAL=SECCOMP_RET_KILL_PROCESS'] });
  const { stdout, stderr } = run([filter, jit, 'auto', own]);
  assert.deepEqual([stdout, stderr], ['signal\n', '']);
  assertNamed(own, { withChild: false });
});
