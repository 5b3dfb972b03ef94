import assert from 'node:assert/strict';
import { test } from 'node:test';

import { exported, packedNames } from './support/exports.mjs';
import { hotwick, program, record, tempFile } from './support/index.mjs';

test('a selection too big for a browser is refused, with the way out', () => {
  // The buffers hold this many, so none is lost.
  const { file } = record([program('zone_rate'), 'run', '1', '8100000', '0']);
  const { stderr } = hotwick(['export', file, '-o', tempFile('big.html')], { status: 2 });
  assert.match(stderr, /a page can hold 8,000,000 .* --from and --to/);
  assert.match(packedNames(exported(file, 'html', ['--to', '100ms'])), /"filters":"to 100 ms"/);
});
