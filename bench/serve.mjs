import { setTimeout } from 'node:timers/promises';

import { openCdp } from '../tests/e2e/support/cdp.mjs';
import { runCrowd } from '../tests/e2e/support/crowd.mjs';
import { buildDir, run, sourceDir, tempFile } from '../tests/e2e/support/index.mjs';
import { privateBytes, serve } from '../tests/e2e/support/serving.mjs';
import { markdownTable, median, progress, range, worstCase } from './results.mjs';

const [CLIENTS, STOPS, MOST_STOP_MS, MOST_GROWTH] = [50, 5, 100, 8 << 20];
const milliseconds = (ms) => `${ms.toFixed(1)} ms`;
const megabytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

// The benchmark's build has no test programs. This one hardly sleeps, so as to fill its minute.
function busyProgram() {
  const [file, libraries] = [tempFile('served_program'), `${buildDir()}/lib`];
  run(['gcc', '-O2', '-D_GNU_SOURCE', '-DREST_MS=0', `-I${sourceDir}/include`, '-o', file,
    `${sourceDir}/tests/e2e/served_program.c`, `-L${libraries}`, `-Wl,-rpath,${libraries}`,
    '-lhotwick', '-pthread']);
  return file;
}

async function whileServing(measure) {
  const served = await serve({ flags: ['-F', '1000'], command: [busyProgram()] });
  try {
    return await measure(served);
  } finally {
    await served.stop();
  }
}

async function timeStops(served, ms) {
  const clients = [];
  while (clients.length < STOPS) {
    clients.push(await openCdp(served.devToolsUrl));
    await clients.at(-1).call('Profiler.enable');
    await clients.at(-1).call('Profiler.start');
  }
  await setTimeout(ms);
  const stops = [];
  for (const { call, socket } of clients) {
    const started = performance.now();
    const { profile } = await call('Profiler.stop');
    stops.push({ ms: performance.now() - started, samples: profile.samples.length });
    socket.close();
  }
  return stops;
}

async function watchCrowd(served, ms) {
  const sizes = [];
  const watcher = setInterval(() => sizes.push(privateBytes(served.child.pid)), ms / 120);
  const counts = await runCrowd(served, { clients: CLIENTS, ms, longestMs: 2000 })
    .finally(() => clearInterval(watcher));
  const quarters = [0, 1, 2, 3].map((index) =>
    median(sizes.slice(index * sizes.length / 4, (index + 1) * sizes.length / 4)));
  return { counts, quarters };
}

/** @type {import('./results.mjs').Part} */
export const serving = {
  title: 'Serving clients',
  async measure(quick) {
    const ms = quick ? 3000 : 60e3;
    progress('Profiler.stop');
    const stops = await whileServing((served) => timeStops(served, ms));
    progress(`${CLIENTS} clients`);
    const { counts, quarters } = await whileServing((served) => watchCrowd(served, ms));
    const times = stops.map((stop) => stop.ms);
    return {
      text: `Profiler.stop after ${ms / 1000} s at 1 kHz, with ${stops[0].samples} samples, took \
${range(times, milliseconds)} for ${STOPS} clients, including their parsing.

${CLIENTS} clients of both protocols took ${counts.answered} results, stalled ${counts.stalled} \
times and vanished ${counts.dropped} times in ${ms / 1000} s. The program's own checks passed. The \
server's memory includes its history, which is still filling.

${markdownTable(['Quarter', 'Memory'], quarters.map((size, i) => [`${i + 1}`, megabytes(size)]))}`,
      targets: [
        worstCase(`Profiler.stop after a minute at 1 kHz: within ${MOST_STOP_MS} ms`, 'serve',
          times, { atMost: MOST_STOP_MS }, milliseconds),
        worstCase(`${CLIENTS} unruly clients: memory grows by at most ${megabytes(MOST_GROWTH)}`,
          'serve', quarters.slice(1).map((size) => size - quarters[0]), { atMost: MOST_GROWTH },
          megabytes),
      ],
    };
  },
};
