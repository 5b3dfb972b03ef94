// The command line that all commands share, and what report says about bad usage and input.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { hotwick, hotwickCommand, run, tempDir, tempFile } from './support/index.mjs';

function assertRefused(args, message, options = {}) {
  const { stdout, stderr } = hotwick(args, { status: 2, ...options });
  assert.match(stderr, message);
  assert.equal(stdout, '');
}

test('every command in the help has a help with examples, within 80 columns', () => {
  const overall = hotwick(['--help']).stdout;
  const commands = overall.match(/Commands:\n(.*?)\n\n/s)[1].match(/(?<=^ {2})\w+/gm);
  assert.ok(commands.includes('report'));
  for (const command of commands) {
    const { stdout } = hotwick(['help', command]);
    assert.equal(stdout, hotwick([command, '--help']).stdout);
    assert.match(stdout, /^Usage: hotwick /m);
    assert.deepEqual(stdout.split('\n').filter((line) => line.length > 80), []);
  }
  assert.match(hotwick(['help', 'report']).stdout, /^Examples:/m);
  assert.match(hotwick(['--version']).stdout, /^hotwick \d+\.\d+\.\d+\n$/);
});

test('a mistyped command or option gets a suggestion', () => {
  assertRefused([], /Usage: hotwick COMMAND/);
  assertRefused(['reprot'], /did you mean 'report'/);
  assertRefused(['report', '--thr', 'main'], /unknown option '--thr'; did you mean --thread\?/);
  assertRefused(['help', 'rep'], /did you mean 'report'/);
  assertRefused(['./app'], /put 'record --' before it/);
  assertRefused(['report', '--topdown'], /did you mean --top-down/);
  assertRefused(['x\x1b[2J'], /'x\\x1b\[2J'/);
});

test('bad options are named, with what they take', () => {
  const cases = [
    [['--calls'], /--calls needs a value/],
    [['-n'], /-n needs a value/],
    [['--json=yes'], /--json takes no value/],
    [['--json', '-xn', '3'], /unknown option '-x'/],
    [['--limit', '3x'], /--limit takes a whole number from 0 to \d+, not '3x'/],
    [['--limit', '99999999999999999999'], /--limit takes a whole number/],
    ...['nan', '-1', '1e3', '0x10', '1.2.3', '2 s', ''].map((time) =>
      [['--from', time], /--from takes a time/]),
    [['--to', '9999999999h'], /--to is too long/],
    [['--top-down', '--min-share', '101'], /percentage from 0 to 100/],
    [['--metric', 'gpu'], /--metric takes cpu, wall, zones, .* or live-bytes, not 'gpu'/],
    [['--metric', 'zones', '--source', 'draw'], /use --zone NAME/],
    [['--source-map', 'old'], /takes OLD=NEW/],
    [['--top-down', '--bottom-up'], /choose one of/],
    [['--top-down', '--limit', '3'], /trees have --min-share/],
    [['--thread', 'a', '--thread', 'b'], /only once/],
    [['a.hwk', 'b.hwk'], /expected one file/],
  ];
  for (const [args, message] of cases) assertRefused(['report', ...args], message);
});

test('a missing or foreign file is named', () => {
  assertRefused(['report'], /there is no profile\.hwk here/, { cwd: tempDir() });
  assertRefused(['report', 'absent.hwk'], /absent\.hwk: No such file/, { cwd: tempDir() });
  const foreign = tempFile('foreign.hwk');
  fs.writeFileSync(foreign, Buffer.alloc(100, 1));
  assertRefused(['report', foreign, '--json'], /foreign\.hwk/);
});

test('output that cannot be written is an error', () => {
  for (const redirection of ['>/dev/full', '>&-']) {
    const command = ['sh', '-c', `"$@" ${redirection}`, 'sh', ...hotwickCommand(), '--help'];
    assert.match(run(command, { status: 2 }).stderr, /cannot write to standard output: \w/);
  }
});
