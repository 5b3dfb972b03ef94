// Names of JIT code.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { at, codesOf, inNamespaces, script, start } from './support.mjs';

const namesOf = ({ locations }) => locations.map(([frame]) => frame.name);

// Gives `use` a process of our own, and removes its map afterwards.
async function withProcess(command, use) {
  const { child, printed, finished } = start(command);
  const map = `/tmp/perf-${child.pid}.map`;
  try {
    await printed(/ready/);
    use(child.pid, map);
  } finally {
    child.stdin.end();
    await finished;
    fs.rmSync(map, { force: true });
  }
}

const waiting = ['sh', '-c', 'echo ready; read line'];

test('a map that is absent, or older than its process, is not used', () =>
  withProcess(waiting, (pid, map) => {
    const found = () => script(['record', `jit ${pid}`]).modules;
    fs.rmSync(map, { force: true });
    assert.equal(found(), 0);
    fs.writeFileSync(map, '1000 10 f\n');
    assert.equal(found(), 1);
    fs.utimesSync(map, 1e9, 1e9);
    assert.equal(found(), 0);
  }));

test('entries of any size, among bad lines', () => withProcess(waiting, (pid, map) => {
  fs.writeFileSync(map, [
    '0x13f0 0x20 with spaces; in it', 'nonsense', '', '5000 10', `6000 10 ${'x'.repeat(200000)}`,
    'ffffffffffffff00 200 wraps', '10000000 4000000 large', '2000 0 empty', '',
  ].join('\n'));
  const addresses = [0x13ef, 0x13f0, 0x140f, 0x1410, 0x5000, 0x2000, 0x13ffffff];
  const result = script(['record', `jit ${pid}`, at(addresses), 'end']);
  const [spaced, unknown] = ['with spaces; in it', '[unknown]'];
  assert.deepEqual(namesOf(result), [unknown, spaced, spaced, unknown, unknown, unknown, 'large']);
  assert.deepEqual(result.notes, []);
}));

test('a growing map, in which later entries win', () => withProcess(waiting, (pid, map) => {
  fs.writeFileSync(map, '1000 10 first\n2000 10 ha');
  const result = script([
    'record', `jit ${pid}`, at([0x1000, 0x100f, 0x2000]),
    `shell printf 'lf\\n1008 4000 second\\n2000 10 half\\n' >>${map}`, 'end',
  ]);
  assert.deepEqual(namesOf(result), ['first', 'second', 'half']);
  assert.deepEqual(codesOf(result), ['jit-address-reused']);
  assert.match(result.notes[0], / 2 of the 3 /);
}));

const own = inNamespaces('--pid', '--fork', '--mount');

test('a process with its own pids and /tmp', { skip: own.skip }, () => {
  const shell = 'mount -t tmpfs none /tmp && echo "1000 10 inside" >/tmp/perf-$$.map '
    + '&& echo ready && read line';
  return withProcess([...own.prefix, 'sh', '-c', shell], (parent) => {
    const pid = fs.readFileSync(`/proc/${parent}/task/${parent}/children`, 'utf8').trim();
    assert.deepEqual(namesOf(script(['record', `jit ${pid}`, at([0x1004]), 'end'])), ['inside']);
  });
});
