// Stock binaries without frame pointers give whole stacks and the kernel's total.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import {
  allSetups, assertNear, measureCoverage, missing, realPrograms, sanitized, shareMargin,
} from './support/index.mjs';

const SLOWEST_TICK_US = 10_000;

// Each program meets both engines as an ordinary user. Root only adds perf's samples of the kernel,
// and a sanitizer needs to see each program and each engine, but not each pair of them.
function setupsFor(index) {
  const usable = allSetups().filter(({ skip }) => !skip);
  return sanitized ? [usable[index % 2]] : usable.filter(({ user }) => user === 'unprivileged');
}

for (const [index, real] of realPrograms.entries()) {
  for (const setup of setupsFor(index)) {
    test(`${real.name}: ${setup.name}`, { skip: missing(real.path) }, () => {
      const { report, kernel, totalUs, stalledUs, rooted, covered, strayStacks }
        = measureCoverage(real, setup);
      assert.equal(report.engine, setup.expectedEngine);

      const strays = strayStacks.slice(0, 10).map(({ frames, us }) => `${frames.join(';')} ${us}`);
      assert.ok(rooted >= 0.99, `only ${rooted} reaches a root, unlike:\n${strays.join('\n')}`);

      // The kernel knows the sum exactly, but splits it into user and system time by sampling.
      const userShare = kernel.userUs / kernel.cpuUs;
      const margin = report.engine === 'perf'
        ? shareMargin(userShare, kernel.cpuUs / SLOWEST_TICK_US) / userShare
        : 0;
      assert.ok(covered + stalledUs / kernel.cpuUs >= 0.95 - margin,
        `only ${covered} of the CPU time has a stack`);

      assertNear(totalUs / kernel.cpuUs, 1, 0.03, "the total over the kernel's");
      assertNear(report.cpu_us / kernel.cpuUs, 1, 0.03, "cpu_us over the kernel's total");
    });
  }
}
