// Names from symbol tables, relocations and unwind tables.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import {
  addressesOf, assertChains, at, buildIdOf, chainsOf, codesOf, compile, functionsCalled,
  functionsOf, lookUp, machineLimit, missing, run, script, tempFile,
} from './support.mjs';

const skip = missing('g++', 'ld.lld', 'mold');

test('clones and cold parts belong to their function', () => {
  const app = compile('gcc', []);
  const symbols = functionsOf(app).map(({ name }) => name).join(' ');
  assert.match(symbols, /cloned\.constprop/);
  assert.match(symbols, /has_cold_part\.cold/);
  const result = lookUp(app, addressesOf(app, /^(cloned|has_cold_part)/));
  assert.deepEqual(chainsOf(result), new Set(['cloned', 'has_cold_part']));
});

for (const flags of [
  [], ['-Wl,--no-eh-frame-hdr'], ['-static'], ['-fuse-ld=lld'], ['-fuse-ld=mold', '-no-pie'],
  ['-rdynamic'], ['-g', '-fno-asynchronous-unwind-tables'],
]) {
  test(`a stripped function is called after its start: ${flags.join(' ')}`, { skip }, () => {
    const app = compile('gcc', flags);
    const { start } = functionsOf(app).find(({ name }) => name.startsWith('cloned'));
    const addresses = addressesOf(app, /^cloned/);
    run(['strip', '--keep-section=.debug_frame', app]);
    const result = lookUp(app, addresses);
    assert.deepEqual([...chainsOf(result)], [`app+0x${start.toString(16)}`]);
    assert.equal(result.locations[0][0].named, false);
    assert.deepEqual(result.notes, []);
  });
}

test('symbols without a size, and labels inside functions', () => {
  const source = tempFile('code.s');
  fs.writeFileSync(source, `
    .globl sized, bare
    .type sized, @function
    sized: nop; label: nop; .size sized, 2; nop
    bare: nop; nop
    hidden: nop; nop`);
  const library = tempFile('code.so');
  run(['gcc', '-shared', '-nostdlib', source, '-o', library]);
  const [{ start }] = functionsOf(library);
  const names = () => lookUp(library, [0, 1, 2, 3, 4, 5, 6].map((i) => start + i))
    .locations.map(([frame]) => (frame.named ? frame.name : '?')).join(' ');
  assert.equal(names(), 'sized sized ? bare bare hidden hidden');
  run(['strip', library]);
  assert.equal(names(), 'sized sized ? bare ? ? ?');
});

test('a size that passes the end of its section is damage only if it does so by far', () => {
  for (const [size, codes] of [[5, []], [1 << 20, ['debug-damaged']]]) {
    const [source, library] = ['code.s', 'code.so'].map(tempFile);
    fs.writeFileSync(source, `.type last, @function; last: nop; nop; ret; .size last, ${size}\n`);
    run(['gcc', '-shared', '-nostdlib', source, '-o', library]);
    const result = lookUp(library, [functionsOf(library)[0].start]);
    assert.deepEqual(codesOf(result), codes);
    assert.equal(chainsOf(result).has('last'), !codes.length);
  }
});

// Each stub's jump, and the symbol of the slot that it goes through.
function stubsOf(app) {
  const sections = ['.plt', '.plt.sec', '.plt.got', '.iplt'].flatMap((name) => ['-j', name]);
  const listing = run(['objdump', '-d', ...sections, app]).stdout;
  const slots = new Map([...run(['readelf', '-rW', app]).stdout
    .matchAll(/^(\w+) +\w+ R_X86_64_(?:JUMP_SLOT|GLOB_DAT) +\S+ +(\w+)/gm)]
    .map(([, slot, name]) => [parseInt(slot, 16), name]));
  return [...listing.matchAll(/^ *(\w+):.*jmp +\*.*# (?:0x)?(\w+)/gm)].map(([, jump, slot]) =>
    ({ address: parseInt(jump, 16), name: slots.get(parseInt(slot, 16)) }));
}

for (const linker of ['bfd', 'lld', 'mold']) {
  const ibt = linker === 'lld' ? '-Wl,-z,force-ibt' : '-Wl,-z,ibtplt';
  for (const flags of [[], ['-no-pie'], ['-Wl,-z,now'], ['-fcf-protection', ibt]]) {
    test(`PLT stubs: ${linker} ${flags.join(' ')}`, { skip }, () => {
      const app = compile('gcc', [`-fuse-ld=${linker}`, '-s', ...flags]);
      const stubs = stubsOf(app).filter(({ name }) => name);
      assert.ok(stubs.some(({ name }) => name === 'strlen'));
      for (const extra of [0, 5]) {
        const { locations } = lookUp(app, stubs.map(({ address }) => address + extra));
        assert.deepEqual(locations.map(([frame]) => frame.name),
          stubs.map(({ name }) => `${name}@plt`));
      }
    });
  }

  test(`PLT stubs of a static program: ${linker}`, { skip }, () => {
    const app = compile('gcc', [`-fuse-ld=${linker}`, '-static']);
    assertChains(lookUp(app, stubsOf(app).map(({ address }) => address)), ['strlen@plt']);
  });
}

const libc = fs.realpathSync(run(['gcc', '-print-file-name=libc.so.6']).stdout.trim());
const libcId = buildIdOf(libc);
const noLibcDebug = missing(`/usr/lib/debug/.build-id/${libcId.replace(/^../, '$&/')}.debug`);

test('libc has the same names with and without its debug file', { skip: noLibcDebug }, () => {
  const bare = tempFile(path.basename(libc));
  const bytes = fs.readFileSync(libc);
  bytes[bytes.indexOf(libcId, 0, 'hex')] ^= 1;
  fs.writeFileSync(bare, bytes);
  const starts = functionsOf(libc, ['-D']).map(({ start }) => start);
  const [withFile, without] = [libc, bare].map((file) => lookUp(file, starts));
  const outerNames = ({ locations }) => locations.map(([frame]) => frame.name);
  assert.deepEqual(outerNames(withFile), outerNames(without));
  assert.deepEqual(withFile.notes, []);
  for (const name of ['malloc', 'free', 'printf', 'read', 'pthread_mutex_lock']) {
    assert.ok(outerNames(without).includes(name), name);
  }
  assert.match(functionsCalled(withFile, 'malloc')[0].definedIn, /(^|\/)malloc\/malloc\.c$/);
  assert.equal(functionsCalled(without, 'malloc')[0].definedIn, '');
  for (const { name } of withFile.locations.flat()) assert.doesNotMatch(name, /^__GI_|@|\./);
});

const noVdso = !fs.readFileSync('/proc/self/maps', 'utf8').includes('[vdso]')
  && machineLimit('there is no vDSO');

test('the vDSO', { skip: noVdso }, () => {
  const result = script(['record', 'vdso', at([...Array(8192).keys()]), 'end']);
  assertChains(result, ['__vdso_clock_gettime', '__vdso_time']);
  assert.deepEqual(result.notes, []);
});
