// C++ and Rust functions have the names that their authors wrote.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import {
  engines, folded, missing, program, record, stalledUs, timeWhere,
} from './support/index.mjs';

const cpp = /;main;geometry::grid<double>::operator\(\)[^;]*;geometry::grid<double>::relax\b/;
const rust = /;names_rust::main;[^;]*Grid as [^;]*Solve>::solve;<?names_rust::geometry::Grid>?::relax(;|$)/;
const mangled = /^_[ZR]|\$LT\$|::h[0-9a-f]{16}$|\[[0-9a-f]{8,}\]/;

for (const [name, compiler, flags, callChain] of [
  ['names_cpp', 'g++', [], cpp],
  ['names_cpp', 'clang++', [], cpp],
  ['names_rust', 'rustc', [], rust],
  ['names_rust', 'rustc', ['-Csymbol-mangling-version=v0'], rust],
]) {
  for (const setup of engines()) {
    const skip = setup.skip || missing(compiler);
    test(`${[compiler, ...flags].join(' ')}: ${setup.name}`, { skip }, () => {
      const { file, stderr } = record([program(name, { compiler, flags })], setup);
      const stacks = folded(file);
      const share = timeWhere(stacks, (frames) => callChain.test(frames.join(';')))
        / (timeWhere(stacks) - stalledUs(stacks));
      assert.ok(share > 0.5, stacks.map(({ frames }) => frames.join(';')).join('\n'));
      for (const frame of stacks.flatMap(({ frames }) => frames)) {
        assert.doesNotMatch(frame, mangled);
      }
      assert.doesNotMatch(stderr, /\b_[ZR]N/);
    });
  }
}
