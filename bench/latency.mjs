import { realPrograms, run, withKernelTimes } from '../tests/e2e/support/index.mjs';
import { usableProfilers, withRecording } from './profilers.mjs';
import { interleave, markdownTable, median, progress, range } from './results.mjs';

const SPEED_UP = 10;
const times = (ratio) => `${ratio.toFixed(1)}x`;
const milliseconds = (us) => (us / 1000).toFixed(us < 100_000 ? 1 : 0);

/** @returns {{tail: number, total: number}} Microseconds from the program's exit. */
function exitToTopList(profiler, real) {
  return withRecording(profiler, [real.path, ...real.args()], ({ file, program, whole }) => {
    const tail = whole.endedUs - program.endedUs;
    if (!profiler.topList) return { tail, total: tail };
    const listing = withKernelTimes(profiler.topList(file, real.path));
    const startedUs = Number(process.hrtime.bigint() / 1000n);
    run(listing.command, { timeout: 600e3 });
    return { tail, total: tail + listing.read().endedUs - startedUs };
  });
}

/** @type {import('./results.mjs').Part} */
export const latency = {
  title: "From the program's exit to the top list",
  measure(quick) {
    const rounds = quick ? 1 : 5;
    const profilers = usableProfilers();
    const [rows, targets] = [[], []];
    for (const real of quick ? realPrograms.slice(0, 1) : realPrograms) {
      progress(real.name);
      const runs = interleave(profilers, rounds, (profiler) => exitToTopList(profiler, real));
      for (const { name, ours } of profilers) {
        const totals = runs[name].map(({ total }) => total);
        const tail = median(runs[name].map((each) => each.tail));
        rows.push([real.name, name, milliseconds(median(totals)), range(totals, milliseconds),
          milliseconds(tail)]);
        if (!ours || !runs.perf) continue;
        const ratios = totals.map((total, round) => runs.perf[round].total / total);
        targets.push({
          goal: `Exit to top list: at least ${SPEED_UP}x faster than perf`,
          subject: `${name}, ${real.name}`,
          figure: times(median(ratios)),
          spread: range(ratios, times),
          met: median(ratios) >= SPEED_UP,
          withinNoise: Math.min(...ratios) < SPEED_UP && Math.max(...ratios) >= SPEED_UP,
        });
      }
    }
    const head = ['Program', 'Profiler', 'Milliseconds', 'Range', "Of which the recorder's tail"];
    return {
      text: `Medians of ${rounds} interleaved rounds. \`hotwick record\` prints its list itself; \
the peers need \`perf report --stdio\` and \`google-pprof --text\`.

${markdownTable(head, rows)}`,
      targets,
    };
  },
};
