// `doctor` says what `record` will do here, and how to get more.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import {
  allSetups, hotwick, hotwickCommand, readableCopy, run, tempDir, tempFile,
} from './support/index.mjs';

/** Undoes the wrapping of lines. @param {string} text */
const unwrapped = (text) => text.replace(/\s+/g, ' ');

for (const setup of allSetups()) {
  test(setup.name, { skip: setup.skip }, () => {
    const cwd = tempDir();
    const text = unwrapped(hotwick(['doctor'], { ...setup, cwd }).stdout);
    assert.match(text, new RegExp(`will use the ${setup.expectedEngine} engine`));
    assert.match(text, /ok signal engine/);
    if (setup.expectedEngine === 'perf') {
      assert.match(text, /ok perf engine/);
    } else {
      assert.match(text, /no perf engine .*(--cap-add|perf_event_paranoid)/);
    }
    if (setup.withoutPerf) assert.match(text, /seccomp/);
    assert.deepEqual(fs.readdirSync(cwd), []);
  });
}

test('a command parted from its runtime says what is missing', () => {
  const [withoutPerf, executable] = hotwickCommand({ withoutPerf: true });
  const alone = [withoutPerf, readableCopy(executable)];
  const text = unwrapped(run([...alone, 'doctor']).stdout);
  assert.match(text, /no signal engine .*libhotwick-runtime\.so.*cannot work/);

  const { stdout, stderr }
    = run([...alone, 'record', '-o', tempFile('profile.hwk'), 'echo', 'ran'], { status: 125 });
  assert.match(stderr, /libhotwick-runtime\.so/);
  assert.equal(stdout, '');
});

test('bad usage gives 2', () => {
  for (const argument of ['--no-such-option', 'surplus']) {
    assert.ok(hotwick(['doctor', argument], { status: 2 }).stderr.includes(argument));
  }
});
