// <hotwick/zones.h> and the Rust crate work with every compiler, linker and kind of module.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import {
  engines, folded, memoize, missing, record, reportJson, run, sourceDir, tempDir, tempFile,
} from './support/index.mjs';

const source = (name) => path.join(sourceDir, 'tests/zones', name);
const include = `-I${path.join(sourceDir, 'include')}`;
const strict = ['-Wall', '-Wextra', '-Werror', '-pedantic', '-Wshadow', '-Wconversion', '-Wundef'];

function build(command, name = 'built') {
  const output = tempFile(name);
  run([...command, '-o', output]);
  return output;
}

function zoneCounts(command, setup) {
  const { zones } = reportJson(record(command, setup).file);
  return Object.fromEntries(zones.map(({ name, count }) => [name, count]));
}

const everyZone = { main: 2, 'Type::main': 2, section: 1, named: 2, explicit: 1, heard: 1 };
const cpp = ['-x', 'c++', '-Wold-style-cast', '-Wzero-as-null-pointer-constant'];

for (const flags of [
  ['gcc', '-std=c99', '-O0'],
  ['gcc', '-std=c11', '-O2', '-no-pie', '-fno-pie', '-Wcast-qual'],
  ['gcc', '-O2', '-flto', '-fvisibility=hidden', '-Wl,--gc-sections', '-s', source('library.c')],
  ['gcc', '-O2', '-fuse-ld=mold', '-Wl,--gc-sections', source('library.c')],
  ['g++', ...cpp, '-std=c++11', '-O2', '-Wuseless-cast'],
  ['clang', '-O2', '-flto', '-fuse-ld=lld', '-Wl,--gc-sections', source('library.c')],
  ['clang', '-O2', '-flto=thin', '-fuse-ld=lld', source('library.c')],
  ['clang++', ...cpp, '-std=c++20', '-O0'],
]) {
  const name = flags.filter((flag) => !/^-W[a-z]{2}|\//.test(flag)).join(' ');
  test(name, { skip: missing(flags[0], 'ld.lld', 'mold') }, () => {
    const program = build([...flags, ...strict, include, source('every_mark.c')]);
    run([program]);
    assert.deepEqual(zoneCounts([program]), everyZone);
  });
}

for (const flags of [
  ['gcc', '-static'], ['gcc', '-static-pie'], ['musl-gcc'], ['musl-gcc', '-static'],
]) {
  test(`${flags.join(' ')} gives zones or a warning`, { skip: missing(flags[0]) }, () => {
    const program = tempFile('program');
    const { stderr } = run([...flags, '-O2', include, source('every_mark.c'), '-o', program]);
    assert.equal(stderr, '');
    const recording = record([program]);
    assert.doesNotMatch(recording.stderr, /rror/);
    const { zones = [], notes } = reportJson(recording.file);
    const isStatic = flags.length > 1;
    assert.equal(notes.some(({ code }) => code === 'marks-static'), isStatic);
    assert.equal(zones.length, isStatic ? 0 : Object.keys(everyZone).length);
  });
}

test('HWK_DISABLE leaves no code and no data', () => {
  const assembly = (file, ...flags) => {
    const object = build(['gcc', '-O1', '-c', ...strict, include, ...flags, file]);
    return run(['objdump', '-s', object]).stdout.split('\n').slice(3).join('\n');
  };
  const empty = tempFile('empty.c');
  fs.writeFileSync(empty, 'int main(void) { return 0; }\n');
  assert.equal(assembly(source('every_mark.c'), '-DHWK_DISABLE'), assembly(empty));
  assert.notEqual(assembly(source('every_mark.c')), assembly(empty));
});

const library = (name, headers = include) => build(['gcc', '-O2', '-shared', '-fPIC',
  '-fvisibility=hidden', headers, `-DNAME=${name}`, source('library.c')], `lib${name}.so`);

const crate = memoize((feature) => build(['rustc', '-O', '--edition=2021', '-Dwarnings',
  '--crate-type=rlib', '--crate-name=hotwick', ...(feature ? [`--cfg=feature="${feature}"`] : []),
  path.join(sourceDir, 'rust/src/lib.rs')], 'libhotwick.rlib'));

const rust = (file, flags, feature, name) => build(['rustc', '-O', '--edition=2021', '-Dwarnings',
  `--extern=hotwick=${crate(feature)}`, ...flags, source(file)], name);

const mixed = memoize(() => {
  const rustLibrary = rust('rust_library.rs', ['--crate-type=cdylib'], undefined, 'librust.so');
  return build(['gcc', '-O2', '-no-pie', include, source('mixed.c'), library('current_header'),
    library('first_header', `-I${source('first_header')}`), rustLibrary,
    `-Wl,-rpath,${path.dirname(rustLibrary)}`]); // Debian's rustc gives it a soname.
});

for (const setup of engines()) {
  test(`plugins light up in a host without marks: ${setup.name}`, { skip: setup.skip }, () => {
    const plugin = library('plugin');
    const copy = path.join(tempDir(), 'copy.so');
    fs.copyFileSync(plugin, copy);
    const host = build(['gcc', source('host.c'), '-ldl']);
    assert.deepEqual(zoneCounts([host, plugin, copy, plugin], setup), { plugin: 3 });
  });

  test(`two headers and Rust share a timeline: ${setup.name}`,
    { skip: setup.skip || missing('rustc') }, () => {
      const { file } = record([mixed()], setup);
      const nest = ['main', 'current_header', 'first_header', 'rust_library', 'Atlas::rebuild',
        'glyphs', 'innermost'];
      const stacks = folded(file, ['--metric', 'zones']).map(({ frames }) => frames.join(';'));
      assert.ok(stacks.includes(nest.join(';')), stacks.join('\n'));
      assert.ok(stacks.every((stack) => nest.join(';').startsWith(stack)), stacks.join('\n'));
      for (const { name, count } of reportJson(file).zones) {
        assert.equal(count, name === 'main' ? 1 : 100, name);
      }
    });
}

test('a Rust program, with and without zones', { skip: missing('rustc') }, () => {
  const program = rust('rust_program.rs', []);
  assert.equal(run([program]).stdout, 'ok\n');
  assert.deepEqual(zoneCounts([program]), { main: 1, fail: 1, worker: 1 });
  assert.match(record([program], { flags: ['--last', '1'] }).stderr, /wrote .* request "done"/);
  assert.deepEqual(zoneCounts([rust('rust_program.rs', [], 'disable')]), {});
});
