// Each view of one real recording, held to its folded export.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import {
  assertNear, folded, hotwick, memoize, program, record, reportJson, sourceDir, tempDir, tempFile,
  timeUnder, timeWhere,
} from './support/index.mjs';
import { synthetic } from './support/synthetic.mjs';

const recording = memoize(() => {
  const { file, stderr } = record([program('known_split'), '20']);
  return { file, summary: stderr, stacks: folded(file), report: reportJson(file) };
});

const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);
const named = (items, name) => items.find((item) => item.name === name);

// Each folded line is rounded on its own.
function assertSameTime(actual, expected, what) {
  assertNear(actual, expected, recording().stacks.length, what);
}

test('functions, threads and processes each add up to the CPU time', () => {
  const { report, stacks } = recording();
  assertSameTime(report.cpu_us, timeWhere(stacks), 'the CPU time');
  assert.equal(sum(report.functions, 'self_us'), report.cpu_us);
  assert.equal(sum(report.threads, 'cpu_us'), report.cpu_us);
  assert.equal(sum(report.processes, 'cpu_us'), report.cpu_us);
  assert.equal(sum(report.threads, 'samples'), report.samples);
  assert.deepEqual([report.zones, report.slow, report.wait_us], [[], [], 0]);
  assert.equal(named(report.functions, '(root)'), undefined);
  for (const name of ['part_recurse', 'part_inlined', 'work']) {
    assertSameTime(named(report.functions, name).total_us, timeUnder(stacks, name), name);
  }
});

test('the report opens as the summary does', () => {
  const { file, summary } = recording();
  const header = (text) => text.match(/^Run .*?^Samples .*?$/ms)[0];
  assert.equal(header(hotwick(['report', file]).stdout), header(summary));
});

test('trees show a recursion of 100 calls as one row', () => {
  const { file, stacks } = recording();
  const rows = reportJson(file, ['--top-down', '--min-share', '0']).top_down;
  const recursing = rows.filter((row) => row.name === 'part_recurse');
  assert.equal(recursing.length, 2, 'one row for each thread');
  assert.ok(recursing.every((row) => row.recursive && rows[row.parent].name === 'work'));
  assertSameTime(sum(recursing, 'total_us'), timeUnder(stacks, 'part_recurse'), 'their time');

  const { stdout } = hotwick(['report', file, '--bottom-up']);
  assert.match(stdout, /mix \(inlined\)\n.*part_hash\n/);
  assert.match(stdout, /part_recurse \(recursive\)\n.* work\n/);
});

test('callers and callees have the time of their calls', () => {
  const { file, stacks } = recording();
  const { callers, callees } = reportJson(file, ['--calls', '*_recur?e']);
  const callTime = (call) => timeWhere(stacks, (frames) => frames.join(';').includes(call));
  assertSameTime(named(callers, 'work').total_us, callTime('work;part_recurse'), 'from work');
  assertSameTime(named(callees, 'part_recurse').total_us, callTime('part_recurse;part_recurse'),
    'from itself');
  const { stderr } = hotwick(['report', file, '--calls', 'part_'], { status: 2 });
  assert.match(stderr, /matches 5 functions.*part_hash/s);
});

test('source lines have the time of their calls, wherever the file has moved', () => {
  const { file, stacks } = recording();
  const programs = path.join(sourceDir, 'tests/programs');
  const moved = tempDir();
  const flags = ['--source', 'work', '--source-map', `${programs}=${moved}`];
  const sourceFile = (args) => reportJson(file, args).source[0];

  const { status, lines } = sourceFile(['--source', 'work']);
  assert.equal(status, 'current');
  const hashing = lines.find(({ text }) => text.includes('part_hash'));
  assert.ok(hashing.total_us - hashing.self_us >= timeUnder(stacks, 'part_hash') - stacks.length);
  assertSameTime(sum(lines, 'total_us'), timeUnder(stacks, 'work'), 'the time of all lines');

  assert.deepEqual(sourceFile(flags).lines, lines.map((line) => ({ ...line, text: null })));
  fs.copyFileSync(path.join(programs, 'known_split.c'), path.join(moved, 'known_split.c'));
  assert.match(hotwick(['report', file, ...flags]).stdout, /newer than the recording.*part_hash/s);
});

test('filters divide the time', () => {
  const { file, report, stacks } = recording();
  const cpuTime = (...flags) => reportJson(file, flags).cpu_us;
  const [thread] = report.threads;
  assertNear(cpuTime('--thread', `${thread.tid}`), thread.cpu_us, 1, 'one thread');
  assertSameTime(cpuTime('--focus', 'part_sort'), timeUnder(stacks, 'part_sort'), 'the focus');
  const middleNs = report.duration_us * 500;
  const early = cpuTime('--to', `${middleNs}ns`);
  assert.ok(early > 0 && early < report.cpu_us);
  assertNear(early + cpuTime('--from', `${middleNs + 1}ns`), report.cpu_us, 1, 'both halves');
  const { stderr } = hotwick(['report', file, '--process', 'other'], { status: 2 });
  assert.match(stderr, /no process matches 'other'; choose from .*known_split \(\d+\)/);
  assert.match(hotwick(['report', file, '--metric', 'wall']).stderr, /has no waiting time/);
});

test('a cut file is reported as such, in text and JSON', () => {
  const cut = tempFile('cut.hwk');
  const bytes = fs.readFileSync(recording().file);
  fs.writeFileSync(cut, bytes.subarray(0, -1));
  assert.match(hotwick(['report', cut]).stdout, /recording cut short.*Warning: /s);
  const { complete, user_us: userTime, notes } = reportJson(cut);
  assert.deepEqual([complete, userTime, notes.at(-1).level], [false, null, 'warning']);
});

test('a recording without marks has its threads as isolates, and says what it lacks', () => {
  const { file, report } = recording();
  const { isolates } = reportJson(file, ['--by', 'isolate']);
  assert.equal(sum(isolates, 'cpu_us'), report.cpu_us);
  assertSameTime(reportJson(file, ['--isolate', 'main']).cpu_us, named(isolates, 'main').cpu_us,
    'the main isolate');
  assert.doesNotMatch(hotwick(['report', file]).stdout, /Zones|Allocations/);
  assert.match(hotwick(['report', file, '--metric', 'zones']).stderr, /has no zones/);
  assert.match(hotwick(['report', file, '--metric', 'live-bytes']).stderr, /record --alloc/);
  for (const filter of ['zone', 'tag']) {
    assert.match(hotwick(['report', file, `--${filter}`, 'x'], { status: 2 }).stderr,
      RegExp(`no ${filter} matches 'x'; the recording has none`));
  }
});

test('a long recording, summed while it is read, gives the figures of one held whole', () => {
  const samples = Array.from({ length: 70000 }, (_, index) => ({
    stack: ['main', `f${index % 7}`],
    us: 100 + index % 3,
    thread: `t${index % 2}`,
    kind: index === 40000 ? 'wait' : 'cpu',
  }));
  const zone = [{ at: 4e6, kind: 'begin', name: 'late' }, { at: 5e6, kind: 'end' }];
  for (const marks of [[], zone]) {
    const file = synthetic(samples, { marks });
    const report = reportJson(file);
    assert.deepEqual([report.samples, report.wait_us, report.zones.length * 2],
      [69999, 101, marks.length]);
    const piped = hotwick(['report', '-', '--json'], { input: fs.readFileSync(file) });
    assert.deepEqual(report, JSON.parse(piped.stdout));
  }
});
