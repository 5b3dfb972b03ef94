// The library and the headers keep what src/api/abi.txt promises, and the check can fail.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { buildDir, run, sourceDir, tempDir, tempFile } from './support/index.mjs';

const built = path.join(buildDir(), 'lib/libhotwick.so');
const include = path.join(sourceDir, 'include');

function check(library, headers, status) {
  return run([process.execPath, path.join(sourceDir, 'tools/check-abi.mjs'), library, headers,
    path.join(sourceDir, 'src/api/abi.txt')], { status });
}

/** @param {[string, string, string][]} edits Header, old text and new text. */
function editedHeaders(edits) {
  const folder = tempDir();
  fs.cpSync(include, folder, { recursive: true });
  for (const [name, before, after] of edits) {
    const file = path.join(folder, 'hotwick', name);
    const text = fs.readFileSync(file, 'utf8');
    assert.ok(text.includes(before), before);
    fs.writeFileSync(file, text.replace(before, after));
  }
  return folder;
}

test('the baseline holds', () => {
  check(built, include, 0);
});

test('a new function, constant or last field passes', () => {
  const { stdout } = check(built, editedHeaders([
    ['hotwick.h', '} hwk_options;',
      'int more; } hwk_options; enum { HWK_MORE }; void hwk_more(void);'],
  ]), 0);
  for (const name of ['hwk_options.more', 'HWK_MORE', 'hwk_more']) assert.ok(stdout.includes(name));
});

test('each kind of break fails, and is named', () => {
  const library = tempFile('libhotwick.so');
  run(['gcc', '-shared', '-Wl,-soname,libhotwick.so.9', '-xc', '-', '-o', library],
    { input: 'void hwk_init(void) {}' });
  const { stderr } = check(library, editedHeaders([
    ['hotwick.h', 'uint32_t engine;', 'uint32_t first, engine;'],
    ['hotwick.h', 'uint32_t offset, line;', 'uint32_t offset, line, more;'],
    ['hotwick.h', 'HWK_KEEP_SAMPLES = 1', 'HWK_KEEP_SAMPLES = 2'],
    ['hotwick.h', 'hwk_zone_number(double', 'hwk_zone_number(float'],
    ['hotwick.h', 'typedef uint32_t hwk_tag;', 'typedef uint64_t hwk_tag;'],
    ['zones.h', 'void (*connect)(void);', 'void (*connect)(void), (*between)(void);'],
    ['zones.h', 'HWK_PUT_ = 1,', 'HWK_PUT_ = 0,'],
  ]), 1);
  for (const fact of ['soname', 'symbol hwk_init@@', 'symbol hwk_shutdown',
    'field hwk_options.engine', 'struct hwk_code_line', 'constant HWK_KEEP_SAMPLES',
    'function hwk_zone_number', 'type hwk_tag', 'field hwk_core_.begin',
    'constant HWK_PUT_PAUSE_']) {
    assert.ok(stderr.includes(`no longer true: ${fact}`), `${fact}\n${stderr}`);
  }
});
