// The child of a fork stays in its isolate.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { buildDir, engines, folded, record, timeUnder } from './support/index.mjs';

for (const setup of engines()) {
  test(setup.name, { skip: setup.skip }, () => {
    const { file } = record([path.join(buildDir(), 'tests/e2e/forked_isolate')], setup);
    const inIsolate = timeUnder(folded(file, ['--isolate', 'script']), 'child_crunch');
    assert.ok(inIsolate > 0);
    assert.equal(inIsolate, timeUnder(folded(file), 'child_crunch'));
  });
}
