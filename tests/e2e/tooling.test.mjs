// The project's own checks can fail.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { run, sourceDir, tempDir } from './support/index.mjs';

/** @param {Record<string, string>} files @returns {string} A new folder that holds them. */
function tree(files) {
  const root = tempDir();
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.join(root, path.dirname(name)), { recursive: true });
    fs.writeFileSync(path.join(root, name), text);
  }
  return root;
}

function tool(name, argument, options) {
  return run([process.execPath, path.join(sourceDir, 'tools', name), argument], options);
}

const headers = {
  'src/runtime/control.h': '', 'src/runtime/ring.h': '', 'src/base/a.h': '', 'src/cli/b.h': '',
};

test('the layer check allows earlier folders and system headers', () => {
  const source = '#include <stdio.h>\n#include "base/a.h"\n#include "runtime/control.h"\n';
  tool('check-layers.mjs', tree({ ...headers, 'src/cli/main.c': source }));
});

for (const [file, text, message] of [
  ['src/base/x.c', '\n#include "cli/b.h"', /src\/base\/x.c:2: src\/base may not use src\/cli/],
  ['src/base/x.h', '#include "../cli/b.h"', /src\/base may not use src\/cli/],
  ['src/runtime/handler/x.c', '# include <base/a.h>', /src\/runtime may not use src\/base/],
  ['src/cli/x.c', '#include "runtime/ring.h"', /only src\/runtime\/control.h/],
  ['src/misc/x.c', '', /not listed/],
]) {
  test(`the layer check refuses ${file}: ${text.trim()}`, () => {
    const root = tree({ ...headers, [file]: text });
    assert.match(tool('check-layers.mjs', root, { status: 1 }).stderr, message);
  });
}

for (const [runner, skipLines] of Object.entries({
  Node: (reason) => `ok 1 - fine\n    ok 2 - shy # SKIP ${reason}\n`,
  cmocka: (reason) => `[ RUN      ] shy\n${reason}\n[  SKIPPED ] shy\n`,
})) {
  test(`the skip check tells a machine's limit from a missing tool in ${runner}'s output`, () => {
    const check = (reason, strict, status, sanitize = 'OFF') => tool('check-skips.mjs', tree({
      'Testing/Temporary/LastTest.log': skipLines(reason),
      'CMakeCache.txt': `HOTWICK_SANITIZE:BOOL=${sanitize}\n`,
    }), { env: { HOTWICK_STRICT: strict }, status });
    assert.equal(check('no zstd', '', 0).stdout, 'Skipped shy: no zstd\n');
    assert.match(check('no zstd', '1', 1).stderr, /could have run: shy/);
    assert.match(check('machine limit: no perf', '1', 0).stdout, /no perf/);
    check('not under a sanitizer', '1', 1);
    check('not under a sanitizer', '1', 0, 'ON');
  });
}
