// Files that are deleted, replaced, overwritten or damaged give poorer names, never false ones.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import {
  addressesOf, at, buildIdOf, chainsOf, codesOf, compile, findTool, lookUp, missing, run, script,
  start, tempDir, tempFile,
} from './support.mjs';

const namedIn = ({ locations }) =>
  new Set(locations.flat().filter(({ named }) => named).map(({ name }) => name));

for (const idFlag of ['-Wl,--build-id', '-Wl,--build-id=none']) {
  // Static, to be too large to be read whole on opening. The two differ in one name only.
  const build = (name) => compile('gcc', ['-static', '-g', idFlag, `-Dother_unit=${name}`]);
  const [old, fresh] = [build('old_name'), build('new_name')];
  const addresses = addressesOf(old, /^old_name$/);
  const during = (command, before = []) => {
    const app = tempFile('app');
    run(['cp', old, app]);
    fs.utimesSync(app, 1e9, 1e9);
    return script([
      'record', `open ${app}`, at(before), `shell ${command} ${app}`, at(addresses), 'end']);
  };

  test(`deleted or renamed over after opening: ${idFlag}`, () => {
    for (const command of ['rm', `cp --remove-destination ${fresh}`]) {
      const result = during(command);
      assert.deepEqual([[...namedIn(result)].sort(), result.notes],
        [['mix', 'old_name', 'scramble'], []]);
    }
  });

  test(`cut or overwritten after opening: ${idFlag}`, () => {
    for (const command of ['truncate -s 0', 'truncate -s 5000', `cp ${fresh}`]) {
      const result = during(command);
      assert.deepEqual([[...namedIn(result)], codesOf(result)], [[], ['module-overwritten']]);
      assert.deepEqual(chainsOf(during(command, addresses)), chainsOf(lookUp(old, addresses)));
    }
  });

  test(`replaced before opening: ${idFlag}`, () => {
    const hint = idFlag.endsWith('none')
      ? `inode ${fs.statSync(old, { bigint: true }).ino}`
      : `build-id ${buildIdOf(old)}`;
    const result = lookUp(fresh, addresses, [hint]);
    assert.deepEqual([...namedIn(result)], []);
    assert.match(result.notes.join(), /^module-unreadable: .* was replaced by another build/);
  });
}

test('a deleted program is reached through its process', async () => {
  const shell = tempFile('sh');
  run(['cp', findTool('sh'), shell]);
  const id = buildIdOf(shell);
  const { child, printed, finished } = start([shell, '-c', 'echo ready; read line']);
  await printed(/ready/);
  fs.rmSync(shell);
  const notes = (hints) => codesOf(lookUp(`${shell} (deleted)`, [0], [`build-id ${id}`, ...hints]));
  const seen = [notes([`pid ${child.pid}`]), notes([])];
  child.stdin.end();
  await finished;
  assert.deepEqual(seen, [[], ['module-unreadable']]);
});

test('a FIFO, a folder, an empty file and a text file are refused', () => {
  const [fifo, empty, text] = ['fifo', 'empty', 'text'].map(tempFile);
  run(['mkfifo', fifo]);
  fs.writeFileSync(empty, '');
  fs.writeFileSync(text, 'words '.repeat(100));
  for (const file of [fifo, tempDir(), empty, text]) {
    assert.match(lookUp(file, [16]).notes.join(), /^module-unreadable: .* is not a valid ELF file/);
  }
});

/** Where the headers and the sections that naming reads lie, as [offset, size]. */
function partsOf(file) {
  const bytes = fs.readFileSync(file);
  const sections = [...run(['readelf', '-SW', file]).stdout
    .matchAll(/\] \.(?:debug_(?!loc)|.*sym|.*str|eh_|rela|plt|note)\S* +\w+ +\w+ (\w+) (\w+)/g)]
    .map(([, offset, size]) => [parseInt(offset, 16), parseInt(size, 16)]);
  const table = [Number(bytes.readBigUInt64LE(40)), 64 * bytes.readUInt16LE(60)];
  return [[0, 64], [64, 700], table, table, ...sections];
}

function mutate(original, parts, below) {
  const bytes = Buffer.from(original);
  if (below(30) === 0) return bytes.subarray(0, below(bytes.length));
  for (let places = 1 + below(6); places > 0; places--) {
    const [offset, size] = parts[below(parts.length)];
    const first = offset + below(below(2) ? size : Math.min(size, 64));
    const value = [0, 1, 0x7f, 0x80, 0xff, below(256), below(48), below(256)][below(8)];
    bytes.fill(value, first, Math.min(first + [1, 1, 1, 2, 4, 8][below(6)], bytes.length));
  }
  return bytes;
}

// HOTWICK_MUTATIONS asks for a longer run.
const rounds = Math.ceil(Number(process.env.HOTWICK_MUTATIONS ?? 200) / 200);

for (const [compiler, flags, sources, victim = ''] of [
  ['gcc', ['-g', '-flto']], ['gcc', ['-gdwarf-4', '-gz']], ['g++', ['-g'], ['shapes.cpp']],
  ['clang++', ['-g'], ['shapes.cpp']], ['clang', ['-gdwarf-4']],
  ['gcc', ['-s', '-Wl,--no-eh-frame-hdr']], ['clang', ['-g', '-gsplit-dwarf'], undefined, '.dwp'],
]) {
  const skip = missing(compiler, 'llvm-dwp');
  test(`mutations of ${compiler} ${flags.join(' ')}`, { skip }, () => {
    const app = compile(compiler, flags, sources);
    if (victim) run(['llvm-dwp', '-e', app, '-o', app + victim]);
    const [original, parts] = [fs.readFileSync(app + victim), partsOf(app + victim)];
    const addresses = flags.includes('-s') ? [] : addressesOf(app, /^(?!discarded)/, 60);
    for (let address = 0x1000; address < 0x1200; address += 24) addresses.push(address);
    let state = 1;
    const below = (limit) => {
      state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
      return Math.floor(state / 2 ** 32 * limit);
    };
    const folder = tempDir();
    for (let round = 0; round < rounds; round++) {
      const lines = Array.from({ length: 200 }, (_, i) => {
        if (victim) fs.copyFileSync(app, `${folder}/${i}`);
        fs.writeFileSync(`${folder}/${i}${victim}`, mutate(original, parts, below));
        return [`open ${folder}/${i}`, ...at(addresses)];
      });
      const result = script(['record', ...lines, 'end']);
      assert.equal(result.locations.length, 200 * addresses.length);
      assert.ok(result.locations.flat().every(({ name }) => name));
      assert.ok(codesOf(result).includes('debug-damaged'));
    }
  });
}
