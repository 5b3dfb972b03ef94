import { program } from '../tests/e2e/support/index.mjs';
import { DEFAULT_HZ, usableProfilers, withRecording } from './profilers.mjs';
import { interleave, markdownTable, median, quartiles, range } from './results.mjs';

const bare = { name: 'bare', record: (command) => command, samples: () => 0 };
const points = (value) => `${value < 0 ? '' : '+'}${value.toFixed(2)}`;

/** @type {import('./results.mjs').Part} */
export const stolen = {
  title: 'Time taken from the thread',
  measure(quick) {
    const rounds = quick ? 2 : 21;
    const profilers = usableProfilers();
    const runs = interleave([bare, ...profilers], rounds, (profiler) =>
      withRecording(profiler, [program('stolen_time')], (recording) => ({
        share: Number(recording.stdout),
        hz: profiler.samples(recording.file, recording.stderr) / recording.program.cpuUs * 1e6,
      })));
    const excess = (name, other) =>
      runs[name].map(({ share }, round) => share - runs[other][round].share);

    const table = markdownTable(['Profiler', 'Real rate', 'Points over a bare run', 'Middle half'],
      profilers.map(({ name }) => [
        name,
        `${median(runs[name].map(({ hz }) => hz)).toFixed(0)} Hz`,
        points(median(excess(name, 'bare'))),
        range(quartiles(excess(name, 'bare')), points),
      ]));
    return {
      text: `tests/programs/stolen_time.c adds up the gaps in its own running, in percent. Medians \
of ${rounds} interleaved rounds, with ${DEFAULT_HZ} Hz asked of each profiler.\n\n${table}`,
      targets: profilers.filter(({ ours }) => ours && runs.perf).map(({ name }) => {
        const overPerf = excess(name, 'perf');
        const [low, high] = quartiles(overPerf);
        return {
          goal: "Time taken from the thread: no more than perf's",
          subject: name,
          figure: `${points(median(overPerf))} points against perf`,
          spread: `${range([low, high], points)} (middle half)`,
          met: median(overPerf) <= 0,
          withinNoise: low <= 0 && high > 0,
        };
      }),
    };
  },
};
