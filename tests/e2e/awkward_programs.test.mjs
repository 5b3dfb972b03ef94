// Each program with a `// hot:` line checks that it was not disturbed, and has that function hot.
import { test } from 'node:test';

import { awkwardCases, awkwardRates, checkCase, engines } from './support/index.mjs';

for (const awkward of awkwardCases()) {
  for (const setup of engines()) {
    test(`${awkward.name}: ${setup.name}`, { skip: setup.skip || awkward.skip?.() }, () => {
      for (const rate of awkwardRates) checkCase(awkward, setup, rate);
    });
  }
}
