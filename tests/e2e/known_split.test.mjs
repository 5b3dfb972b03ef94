// Shares match those that the program measures itself. `./dev bench accuracy` runs for longer.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { allSetups, assertNear, measureSplit, shareMargin } from './support/index.mjs';

for (const setup of allSetups()) {
  test(setup.name, { skip: setup.skip }, () => {
    const { parts, report, stalledShare } = measureSplit(40, setup);
    assert.equal(report.engine, setup.expectedEngine);
    assert.ok(report.samples >= 50, `${report.samples} samples are too few to judge`);
    assert.equal(parts.length, 5);
    for (const { name, expected, measured } of parts) {
      assert.ok(measured > 0, `${name} is missing`);
      // The stalled part lacks that time, and no part may gain it.
      assertNear(measured, expected, shareMargin(expected, report.samples), `${name}'s share`,
        { under: stalledShare });
    }
  });
}
