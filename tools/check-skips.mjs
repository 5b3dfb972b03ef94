// check-skips.mjs CTEST_LOG: lists the skipped tests and their reasons. With HOTWICK_STRICT
// set, it fails unless each reason is a "machine limit:", which no package can cure.
import fs from 'node:fs';

const log = fs.readFileSync(process.argv[2], 'utf8');

// Node's TAP names the reason. A cmocka test prints it before it calls skip().
const tapSkip = /^ *(?:not )?ok \d+ - (?<name>.*) # (?:SKIP|TODO)(?<reason>.*)$/gm;
const cmockaSkip = /^\[ RUN +\] (?<name>.*)\n(?<reason>(?:(?!\[ ).*\n)*)\[ +SKIPPED \] \k<name>$/gm;

const skips = [...log.matchAll(tapSkip), ...log.matchAll(cmockaSkip)].map(({ groups }) => groups);
for (const { name, reason } of skips) {
  console.log(`Skipped ${name}: ${reason.trim() || 'no reason given'}`);
}

const avoidable = skips.filter(({ reason }) => !reason.includes('machine limit:'));
if (process.env.HOTWICK_STRICT && avoidable.length) {
  console.error(`This machine could have run: ${avoidable.map(({ name }) => name).join('; ')}`);
  process.exitCode = 1;
}
