// Each program with a `// hot:` line checks that it was not disturbed, and has that function hot.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { engines, folded, program, programsDir, record, timeUnder } from './support/index.mjs';

for (const source of fs.readdirSync(programsDir)) {
  const hot = fs.readFileSync(path.join(programsDir, source), 'utf8').match(/^\/\/ hot: (.+)/m)?.[1];
  const { name } = path.parse(source);
  for (const setup of hot ? engines() : []) {
    test(`${name}: ${setup.name}`, { skip: setup.skip }, () => {
      const { file, stdout, stderr } = record([program(name)], setup);
      assert.equal(stdout, 'ok\n');
      if (name === 'lockstep_1ms' && setup.engine === 'signal') {
        // CPU timers fire on the kernel's tick, so this engine can only warn.
        assert.match(stderr, /lockstep\./);
      } else {
        assert.ok(timeUnder(folded(file), hot) > 100_000, `${hot} is not hot:\n${stderr}`);
      }
    });
  }
}
