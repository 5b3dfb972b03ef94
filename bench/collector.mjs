import fs from 'node:fs';

import { longRuns } from './long_runs.mjs';
import { usableProfilers, withRecording } from './profilers.mjs';
import { markdownTable, percent, progress, worstCase } from './results.mjs';

const bytes = (value) => value.toFixed(1);

function measureRun(profiler, longRun, seconds) {
  progress(`${longRun.name}: ${profiler.name}`);
  return withRecording(profiler, longRun.command(seconds), ({ file, stderr, program, whole }) => {
    const samples = profiler.samples(file, stderr);
    return {
      profiler,
      programName: longRun.name,
      samples,
      cpuShare: (whole.cpuUs - program.cpuUs) / program.cpuUs,
      bytesPerSample: fs.statSync(file).size / samples,
    };
  });
}

/** @type {import('./results.mjs').Part} */
export const collector = {
  title: 'Collector CPU and file size',
  measure(quick) {
    const seconds = quick ? 1 : 30;
    const profilers = usableProfilers();
    const runs = longRuns.flatMap((longRun) =>
      profilers.map((profiler) => measureRun(profiler, longRun, seconds)));

    const head = ['Program', 'Profiler', 'Samples', 'Collector CPU', 'Bytes a sample'];
    const table = markdownTable(head,
      runs.map(({ profiler, programName, samples, cpuShare, bytesPerSample }) => [
        programName, profiler.name, samples, profiler.inside ? 'in the program' : percent(cpuShare),
        bytes(bytesPerSample),
      ]));
    return {
      text: `Runs of ${seconds} s. Collector CPU is the kernel's figure for the whole command less \
that for the program, as a share of the program's. Hotwick's includes unwinding, naming and its \
top list; perf leaves those to \`perf report\`. gperftools stores no times or names.\n\n${table}`,
      targets: profilers.filter(({ ours }) => ours).flatMap((profiler) => {
        const own = runs.filter((each) => each.profiler === profiler);
        const subject = `${profiler.name}, ${own.length} programs`;
        return [
          worstCase("Collector CPU: at most 3% of the program's", subject,
            own.map(({ cpuShare }) => cpuShare), { atMost: 0.03 }, percent),
          worstCase('File size: at most 16 bytes a sample', subject,
            own.map(({ bytesPerSample }) => bytesPerSample), { atMost: 16 }, bytes),
        ];
      }),
    };
  },
};
