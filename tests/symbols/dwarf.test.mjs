// Lines and inlined calls agree with llvm-symbolizer, and names are plain.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import {
  addressesOf, assertChains, chainsOf, codesOf, compile, findTool, fixtures, functionsCalled,
  functionsOf, goEnvironment, lineOf, lookUp, missing, moveTo, refused, run, tempDir,
} from './support.mjs';

const skip = missing('llvm-symbolizer', 'clang++', 'g++', 'ld.lld', 'mold', 'dwz', 'musl-gcc');
const ownC = /^(main|cloned|has_cold_part|other_unit)\b/;

const place = (file, line) => (line ? `${path.normalize(file)}:${line}` : '');

// llvm-symbolizer shows a function that gcc split and joined as inlined into itself.
function isSplitHead(frame, i, frames) {
  const inner = frames[i - 1];
  return frame.Line > 0 && frame.Line === frame.StartLine && inner?.StartLine === frame.Line
    && inner.FunctionName === frame.FunctionName;
}

function assertAgreesWithLlvm(file, addresses) {
  const result = lookUp(file, addresses);
  const input = addresses.map((address) => `0x${address.toString(16)}\n`).join('');
  const answers = run(['llvm-symbolizer', '--output-style=JSON', `--obj=${file}`],
    { input, env: { DEBUGINFOD_URLS: '' } }).stdout.trim().split('\n').map(JSON.parse);
  assert.equal(answers.length, addresses.length);
  answers.forEach((answer, i) => assert.deepEqual(
    result.locations[i].map((frame) => place(frame.file, frame.line)),
    answer.Symbol.filter((...each) => !isSplitHead(...each))
      .map((frame) => place(frame.FileName, frame.Line)).reverse(), answer.Address));
  assert.deepEqual(result.notes, []);
  return result;
}

function assertNamesOfC(result, app) {
  assertChains(result, ['cloned;mix;scramble', 'other_unit;mix;scramble', 'has_cold_part;mix']);
  for (const [name, source] of [
    ['mix', 'shared.h'], ['scramble', 'shared.h'], ['cloned', 'first.c'],
    ['has_cold_part', 'first.c'],
  ]) {
    assert.deepEqual(functionsCalled(result, name).map((each) => [each.definedIn, each.definedAt]),
      [[path.join(path.dirname(app), 'programs', source), lineOf(source, ` ${name}(`)]]);
  }
  assert.deepEqual(result.notes, []);
}

for (const [compiler, ...flags] of [
  ['gcc', '-gdwarf-2'], ['gcc', '-gdwarf-4'], ['gcc', '-gdwarf-5'], ['gcc', '-g', '-flto'],
  ['gcc', '-g', '-gdwarf64'], ['gcc', '-g', '-gz=zlib'], ['gcc', '-g', '-static'],
  ['gcc', '-g', '-no-pie', '-fuse-ld=mold'], ['musl-gcc', '-g', '-static'], ['musl-gcc', '-g'],
  ['clang', '-gdwarf-4'], ['clang', '-gdwarf-5'], ['clang', '-g', '-ffunction-sections'],
  ['clang', '-g', '-flto', '-fuse-ld=lld'], ['clang', '-g', '-flto=thin', '-fuse-ld=lld'],
]) {
  test(`C: ${compiler} ${flags.join(' ')}`, { skip }, () => {
    const app = compile(compiler, flags);
    assertNamesOfC(assertAgreesWithLlvm(app, addressesOf(app, ownC)), app);
  });
}

// llvm-symbolizer 14 misreads some of what follows, so compare with the same code built plainly.
function assertSameAsPlain(app, plain, before) {
  const [actual, expected] = [app, plain].map((file) => {
    const { locations, notes } = lookUp(file, addressesOf(file, ownC), before);
    const text = JSON.stringify(locations).replaceAll(path.dirname(file), '');
    return { locations: JSON.parse(text), notes };
  });
  assert.deepEqual(actual, expected);
  assertNamesOfC(lookUp(app, addressesOf(app, ownC), before), app);
}

for (const version of ['-gdwarf-4', '-gdwarf-5']) {
  for (const [compiler, linker] of [['gcc', 'bfd'], ['clang', 'lld'], ['gcc', 'mold']]) {
    test(`discarded code names nothing: ${compiler} ${linker} ${version}`, { skip }, () => {
      const flags = [version, '-ffunction-sections', `-fuse-ld=${linker}`];
      const app = compile(compiler, [...flags, '-DLONG_DISCARDED', '-Wl,--gc-sections']);
      assertSameAsPlain(app, compile(compiler, flags));
      const start = lookUp(app, addressesOf(app, /^_start$/));
      assert.deepEqual([...chainsOf(start)], ['_start']);
      assert.ok(start.locations.every(([frame]) => !frame.file.includes('programs')));
    });
  }

  for (const compiler of ['gcc', 'clang']) {
    test(`.dwo files: ${compiler} ${version}`, { skip }, () => {
      const app = compile(compiler, [version, '-gsplit-dwarf']);
      assertSameAsPlain(app, compile(compiler, [version]));
    });
  }

  test(`a .dwp package, beside the program or in a folder: ${version}`, { skip }, () => {
    const flags = [version, '-ffunction-sections'];
    const [app, plain] = [compile('clang', [...flags, '-gsplit-dwarf']), compile('clang', flags)];
    const cwd = path.dirname(app);
    const objects = fs.readdirSync(cwd).filter((name) => name.endsWith('.dwo'));
    run(['llvm-dwp', ...objects, '-o', 'app.dwp'], { cwd });
    for (const name of objects) fs.rmSync(path.join(cwd, name));
    assertSameAsPlain(app, plain);
    const folder = tempDir();
    moveTo(`${app}.dwp`, path.join(folder, 'app.dwp'));
    assertSameAsPlain(app, plain, [`folder ${folder}`]);

    const without = lookUp(app, addressesOf(app, /^other_unit$/));
    assert.deepEqual(codesOf(without), ['debug-missing']);
    assert.ok(without.locations.every(([frame]) => frame.name === 'other_unit' && frame.file));
  });
}

test('a .dwo file of another build is refused', { skip }, () => {
  const [app, other] = ['-O2', '-O0'].map((each) => compile('gcc', ['-g', '-gsplit-dwarf', each]));
  fs.copyFileSync(`${other}-second.dwo`, `${app}-second.dwo`);
  const result = lookUp(app, addressesOf(app, /^other_unit$/));
  assert.deepEqual([[...chainsOf(result)], codesOf(result)], [['other_unit'], ['debug-mismatch']]);
});

for (const format of ['zstd', 'zlib-gnu']) {
  test(`sections compressed as ${format}`, { skip }, () => {
    const app = compile('gcc', ['-g']);
    const size = fs.statSync(app).size;
    run(['objcopy', `--compress-debug-sections=${format}`, app]);
    assert.ok(fs.statSync(app).size < size);
    assertSameAsPlain(app, compile('gcc', ['-g']));
  });
}

for (const flags of [[], ['--dwarf-5']]) {
  test(`dwz's shared file ${flags}`, { skip }, () => {
    const app = compile('g++', ['-g'], ['shapes.cpp']);
    const addresses = addressesOf(app);
    const expected = lookUp(app, addresses);
    fs.copyFileSync(app, `${app}2`);
    run(['dwz', ...flags, '-m', 'common.debug', 'app', 'app2'], { cwd: path.dirname(app) });
    assert.deepEqual(lookUp(app, addresses), expected);

    fs.rmSync(path.join(path.dirname(app), 'common.debug'));
    const without = lookUp(app, addresses);
    assert.deepEqual(codesOf(without), ['debug-missing']);
    assertChains(without, ['shapes::scale']);
  });
}

test('units with and without .debug_aranges in one program', { skip }, () => {
  const object = path.join(tempDir(), 'second.o');
  run(['clang', '-O2', '-g', '-c', path.join(fixtures, 'second.c'), '-o', object]);
  const app = compile('gcc', ['-g', object], ['first.c']);
  assertChains(lookUp(app, addressesOf(app, ownC)), ['cloned;mix', 'other_unit;mix']);
});

for (const [compiler, ...flags] of [
  ['g++', '-g'], ['g++', '-gdwarf-4', '-flto'], ['clang++', '-g'], ['clang++', '-gdwarf-4'],
]) {
  test(`C++: ${compiler} ${flags.join(' ')}`, { skip }, () => {
    const app = compile(compiler, flags, ['shapes.cpp']);
    const result = assertAgreesWithLlvm(app, addressesOf(app, /^_Z|^main/, 20000));
    assertChains(result, [
      'shapes::scale;shapes::(anonymous namespace)::hidden', 'shapes::scale;shapes::box<int>::area',
      'shapes::box<int>::box', /^shapes::label;std::(__cxx11::)?to_string$/,
      /^shapes::sorted;shapes::sorted::(\{lambda\}|\$_\d)::operator\(\)$/,
    ]);
    assert.deepEqual(functionsCalled(result, 'shapes::scale').map((each) => each.definedAt).sort(),
      [lineOf('shapes.cpp', 'scale(int'), lineOf('shapes.cpp', 'scale(double')]);
    const lambdas = result.locations.flat().filter(({ name }) => /^shapes::sorted::/.test(name));
    assert.deepEqual(new Set(lambdas.map((each) => each.definedAt)),
      new Set([lineOf('shapes.cpp', 'auto weigh'), lineOf('shapes.cpp', 'std::sort')]));
    for (const { name } of result.locations.flat()) {
      assert.doesNotMatch(name, /^_Z|\(int|\[abi|\./);
    }
  });
}

test('clang with line tables only keeps the qualified name of the symbol', { skip }, () => {
  const app = compile('clang++', ['-gline-tables-only'], ['shapes.cpp']);
  assertChains(assertAgreesWithLlvm(app, addressesOf(app, /scale/)), ['shapes::scale;hidden']);
});

const rustcLacks = (flags) => refused(['rustc', ...flags, '--print=cfg']);

for (const flags of [[], ['-Csymbol-mangling-version=v0'], ['-Csplit-debuginfo=packed']]) {
  test(`Rust ${flags}`, { skip: skip || missing('rustc') || rustcLacks(flags) }, () => {
    const app = compile('rustc', ['-g', ...flags], ['tally.rs']);
    const result = assertAgreesWithLlvm(app, addressesOf(app, /tally/));
    assertChains(result, [
      /^<tally::count::Tally as tally::count::Step>::step;tally::count::mix;tally::opaque;core::ptr::read_volatile/,
      /^tally::main;.*tally::main::\{+closure(#0)?\}+$/,
    ]);
    for (const { name } of lookUp(app, addressesOf(app, /^_[ZR]/)).locations.flat()) {
      assert.doesNotMatch(name, /^_[ZR]|\$LT\$|::h[0-9a-f]{16}|\[[0-9a-f]{12,}\]|\.llvm\./);
    }
  });
}

const go = findTool('go') ?? fs.readdirSync('/usr/lib').filter((name) => /^go-[\d.]+$/.test(name))
  .map((name) => `/usr/lib/${name}/bin/go`).find(findTool);

test('Go, whole and stripped', { skip: skip || (!go && 'go is not installed') }, () => {
  const cwd = tempDir();
  const env = { ...goEnvironment(), CGO_ENABLED: '0' };
  run([go, 'build', '-o', 'app', path.join(fixtures, 'walk.go')], { cwd, env });
  const app = path.join(cwd, 'app');
  const addresses = addressesOf(app, /^main\./);
  const names = ['main.main', 'main.main.func1', 'main.cold', 'main.(*walker).step'];
  assertChains(assertAgreesWithLlvm(app, addresses), [...names, 'main.(*walker).step;main.mix']);
  const [goexit] = functionsOf(app).filter(({ name }) => name.startsWith('runtime.goexit.'));
  assertChains(lookUp(app, [goexit.start]), ['runtime.goexit']);
  run(['strip', app]);
  assert.deepEqual(chainsOf(lookUp(app, addresses)), new Set(names));
});

test('a function that gcc split and joined is one frame, unlike recursion', { skip }, () => {
  const app = compile('gcc', ['-g'], ['split.c']);
  const addresses = addressesOf(app, /^guarded$/);
  const raw = run(['llvm-symbolizer', `--obj=${app}`, ...addresses.map(String)],
    { env: { DEBUGINFOD_URLS: '' } }).stdout;
  assert.match(raw, /^guarded\n.+\nguarded$/m, 'this gcc did not split the function');
  const result = lookUp(app, addresses);
  assert.deepEqual([...chainsOf(result)], ['guarded']);
  assert.ok(result.locations.some(([{ line }]) => line === lineOf('split.c', '"two"')));
  assertChains(lookUp(app, addressesOf(app, /^fib/)), ['fib;fib']);
});
