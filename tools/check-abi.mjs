// check-abi.mjs LIBRARY INCLUDE_FOLDER BASELINE [--update]: lists what compiled programs rely on,
// one fact on each line, and fails if a line of the baseline no longer holds. New lines pass.
// abidiff sees only the types that exported functions reach: no unnamed enum, and none of zones.h.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const [library, includeDir, baseline, update] = process.argv.slice(2);
const includes = '#include <hotwick/hotwick.h>\n#include <hotwick/zones.h>\n';
// Of the names that end in an underscore, only three pass between modules.
const sharedName = /^hwk_(\w*[^_]|site_|core_|link_)$/;

/** @param {string[]} command @param {string} [input] @returns {string} Its standard output. */
function output([name, ...args], input) {
  const env = { ...process.env, LC_ALL: 'C' };
  return execFileSync(name, args, { input, env, encoding: 'utf8', maxBuffer: 2 ** 28 });
}

/** @param {string} source @param {...string} flags @returns {string} */
const compile = (source, ...flags) =>
  output(['clang', '-I', includeDir, ...flags, '-xc', '-'], includes + source);

/** @returns {string[]} */
function libraryFacts() {
  const symbols = output(['nm', '-DP', '--defined-only', library]).match(/^hwk_\S+/gm);
  const soname = output(['objdump', '-p', library]).match(/SONAME +(\S+)/)[1];
  return [`soname ${soname}`, ...symbols.map((symbol) => `symbol ${symbol}`)];
}

/**
 * @param {any} node A declaration in clang's syntax tree.
 * @returns {string[][]} Facts, each with a C expression for its number if it has one.
 */
function declarationFacts({ kind, name = '', type, storageClass, inner = [] }) {
  if (kind === 'EnumDecl') {
    const names = inner.map((constant) => constant.name).filter((each) => /^HWK_/.test(each));
    return names.map((constant) => [`constant ${constant} is`, constant]);
  }
  if (!sharedName.test(name) || storageClass === 'static') return [];
  if (kind === 'TypedefDecl') return [[`type ${name}: ${type.qualType}`]];
  if (kind === 'FunctionDecl') return [[`function ${name}: ${type.qualType}`]];

  const fields = inner.filter((child) => child.kind === 'FieldDecl');
  const facts = fields.map((field) => [`field ${name}.${field.name}: ${field.type.qualType} at`,
    `offsetof(struct ${name}, ${field.name})`]);
  const isFixed = fields.length && fields[0].name !== 'size';
  return isFixed ? [...facts, [`struct ${name} has size`, `sizeof(struct ${name})`]] : facts;
}

/** @returns {string[]} The compiler works out the numbers. */
function headerFacts() {
  const tree = JSON.parse(compile('', '-fsyntax-only', '-Xclang', '-ast-dump=json'));
  const prints = tree.inner.flatMap(declarationFacts).map(([fact, number]) =>
    (number ? `printf("${fact} %ld\\n", (long)${number});` : `puts("${fact}");`));
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'hotwick-abi-'));
  try {
    compile(`#include <stdio.h>\nint main(void) {${prints.join('\n')}}`, '-o', `${folder}/facts`);
    return output([`${folder}/facts`]).trimEnd().split('\n');
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

const facts = [...libraryFacts(), ...headerFacts()];
const known = fs.readFileSync(baseline, 'utf8').split('\n').filter(Boolean);
const broken = known.filter((fact) => !facts.includes(fact));
const added = facts.filter((fact) => !known.includes(fact));
for (const fact of added) console.log(`New: ${fact}`);
for (const fact of broken) console.error(`${baseline}: no longer true: ${fact}`);

if (broken.length) process.exitCode = 1;
else if (update === '--update') fs.writeFileSync(baseline, `${facts.join('\n')}\n`);
