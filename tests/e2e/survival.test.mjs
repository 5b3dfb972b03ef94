// The recording outlives the program, and the program outlives the collector.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, test } from 'node:test';

import {
  assertCpuTime, assertTimeUnder, engines, folded, hotwick, program, record, recordCommand,
  reportJson, start, tempFile, timeUnder, timeWhere, until,
} from './support/index.mjs';

const STEP_US = 400_000;

for (const setup of engines()) {
  describe(setup.name, { skip: setup.skip }, () => {
    for (const [how, status] of [['_exit', 0], ['abort', 134], ['segv', 139], ['kill', 137]]) {
      test(`the program ends by ${how}`, () => {
        const { file } = record([program('abrupt_exit'), how], { ...setup, status });
        const main = reportJson(file).processes[0].pid;
        const stacks = folded(file, ['--thread', String(main)]);
        assertTimeUnder(stacks, 'last_words_crunch', 400_000);
      });
    }

    test('the collector is killed', async () => {
      const output = tempFile('profile.hwk');
      const steps = tempFile('steps');
      // Node closes a child's pipe when it dies, so the program reads its steps from a FIFO.
      const script = 'mkfifo "$1" && echo made && exec "$0" <"$1"';
      const run = start(recordCommand(['sh', '-c', script, program('in_steps'), steps],
        { ...setup, output }));
      await run.printed(/made/);
      const input = fs.openSync(steps, 'w');
      fs.writeSync(input, '.');
      await run.printed(/step 1/);
      const ofStep = (frames) => frames.includes('step_crunch') || frames.includes('[unsampled]');
      await until(() => timeWhere(folded(output), ofStep) > 0.8 * STEP_US);
      run.child.kill('SIGKILL');
      fs.writeSync(input, '.');
      fs.closeSync(input);
      assert.match((await run.finished).stdout, /step 2\n$/);
      assertTimeUnder(folded(output), 'step_crunch', STEP_US);
      assert.match(hotwick(['report', output]).stdout, /Warning/);
    });

    test('the collector is stopped for a while', async () => {
      const output = tempFile('profile.hwk');
      const run = start(recordCommand([program('in_steps')], { ...setup, output }));
      await run.printed(/pid/);
      run.child.kill('SIGSTOP');
      run.child.stdin.write('.');
      await run.printed(/step 1/);
      run.child.kill('SIGCONT');
      run.child.stdin.end('.');
      const { status, stderr } = await run.finished;
      assert.equal(status, 0);
      const stacks = folded(output);
      const report = reportJson(output);
      const lostUs = timeUnder(stacks, '[lost]');
      assertTimeUnder(stacks, 'step_crunch', 2 * STEP_US,
        (frames) => frames.includes('step_crunch') || frames.includes('[lost]'));
      if (report.engine === 'perf') { // The signal engine's ring holds many seconds.
        // Each CPU that it runs on has a ring for 128 ms.
        assert.ok(lostUs > STEP_US / 4, `only ${lostUs} us were lost`);
        assertCpuTime(report.lost * 1003, lostUs, 'the lost samples');
        assert.match(stderr, /\[lost\] is/);
      }
    });

    test('--duration completes the recording, and lets the program run on', async () => {
      const output = tempFile('profile.hwk');
      const flags = ['--duration', '200ms'];
      const run = start(recordCommand([program('in_steps')], { ...setup, output, flags }));
      await until(() => /the recording is complete/.test(run.output.stderr));
      run.child.stdin.end('.');
      const { status, stdout } = await run.finished;
      assert.equal(status, 0);
      assert.match(stdout, /step 1/);
      assert.equal(timeUnder(folded(output), 'step_crunch'), 0);
      assert.doesNotMatch(hotwick(['report', output]).stdout, /Warning/);
    });
  });
}
