// `record --wall` shows where threads wait, without waking them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';

import {
  allSetups, assertNear, folded, hotwick, program, record, recordCommand, reportJson, shareMargin,
  start, tempFile, timeUnder, timeWhere,
} from './support/index.mjs';

for (const setup of allSetups()) {
  test(setup.name, { skip: setup.skip }, async () => {
    const output = tempFile('profile.hwk');
    const run = start(recordCommand([program('sleeper')], { ...setup, output, flags: ['--wall'] }));
    await run.printed(/ready/);
    await setTimeout(1500);
    run.child.stdin.end();
    const { status, stdout, stderr } = await run.finished;
    assert.equal(status, 0, stderr);
    const truth = JSON.parse(stdout.split('\n')[1]);
    const lifetime = truth.short_nap + truth.long_nap;
    const wall = (thread) => folded(output, ['--metric', 'wall', '--thread', thread]);

    for (const thread of ['busy', 'poller', 'napper']) {
      assertNear(timeWhere(wall(thread)), lifetime, 0.25 * lifetime, `the life of ${thread}`);
    }
    const polling = timeWhere(wall('poller'), (frames) =>
      /^_*clone/.test(frames[0]) && frames.includes('wait_for_wake') && frames.includes('poll'));
    assert.ok(polling > 0.9 * timeWhere(wall('poller')), 'the poller waits in poll');

    const [short, long] = ['short_nap', 'long_nap'].map((name) => timeUnder(wall('napper'), name));
    const share = truth.short_nap / lifetime;
    assertNear(short / (short + long), share, shareMargin(share, 75), 'the short naps');

    const report = reportJson(output);
    assert.ok(report.threads.find(({ name }) => name === 'poller').cpu_us < 20_000);
    assert.ok(timeUnder(folded(output), 'poll') < 20_000, 'waiting counts as CPU time');
    assert.match(stderr, /Running[^]*busy_crunch[^]*Waiting[^]*poll/);
  });
}

test('without --wall no waiting is recorded, and asking for it says so', () => {
  const { file } = record(['sleep', '0.1']);
  assert.equal(reportJson(file).wait_us, 0);
  assert.match(hotwick(['report', file, '--metric', 'wall']).stderr, /record --wall/);
});
