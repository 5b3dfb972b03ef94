import fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';

import { openCdp } from '../tests/e2e/support/cdp.mjs';
import { runCrowd } from '../tests/e2e/support/crowd.mjs';
import { buildDir, run, sourceDir, tempFile } from '../tests/e2e/support/index.mjs';
import { privateBytes, serve } from '../tests/e2e/support/serving.mjs';
import { connectVm } from '../tests/e2e/support/vm_service.mjs';
import { markdownTable, progress, range, worstCase } from './results.mjs';

const [CLIENTS, STOPS, MOST_STOP_MS, MOST_WAIT_MS] = [50, 5, 100, 200];
const MOST_GROWTH = 512 << 10;
const [FILLING_HZ, LONGEST_FILL_MS] = [10000, 120e3];
const milliseconds = (ms) => `${ms.toFixed(1)} ms`;
const megabytes = (bytes) => `${(bytes / 2 ** 20).toFixed(2)} MiB`;

// The benchmark's build has no test programs. This one hardly sleeps, so as to fill its minute.
function busyProgram(bursts = 0) {
  const [file, libraries] = [tempFile('served_program'), `${buildDir()}/lib`];
  run(['gcc', '-O2', '-D_GNU_SOURCE', '-DREST_MS=0', `-DOPENING_BURSTS=${bursts}`,
    `-I${sourceDir}/include`, '-o', file,
    `${sourceDir}/tests/e2e/served_program.c`, `-L${libraries}`, `-Wl,-rpath,${libraries}`,
    '-lhotwick', '-pthread']);
  return file;
}

async function whileServing(options, measure) {
  const served = await serve(options);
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

// A history that is still filling would pass for a leak.
async function fillHistory(served) {
  const client = await connectVm(served.vmUrl);
  const whole = await client.isolate('whole program');
  const early = { ...whole, timeOriginMicros: await client.now(), timeExtentMicros: 1 };
  const deadline = Date.now() + LONGEST_FILL_MS;
  while (!(await client.call('getCpuSamples', early))._incomplete) {
    if (Date.now() > deadline) throw new Error(`the history did not fill at ${FILLING_HZ} Hz`);
    await setTimeout(500);
  }
  client.close();
}

// The memory at rest: before the crowd, and after each quarter of its time.
async function watchCrowd(served, heapFile, ms) {
  async function rest() {
    await setTimeout(1000);
    const heap = Math.min(...fs.readFileSync(heapFile, 'utf8').split('\n').slice(-6, -1));
    return { heap, resident: privateBytes(served.child.pid) };
  }
  const rests = [await rest()];
  const counts = { answered: 0, stalled: 0, dropped: 0 };
  while (rests.length <= 4) {
    const more = await runCrowd(served, { clients: CLIENTS, ms: ms / 4, longestMs: 2000 });
    for (const key of Object.keys(counts)) counts[key] += more[key];
    rests.push(await rest());
  }
  return { counts, rests };
}

// The longest that one client waits while another fetches all of the history.
async function timeBystander(served, method) {
  const client = await connectVm(served.vmUrl);
  const query = new URLSearchParams(await client.isolate('whole program'));
  const wait = { method, ms: 0, bytes: 0, isOver: false };
  const fetched = fetch(`${served.vmUrl}${method}?${query}`).then(async ({ body }) => {
    for await (const piece of body) wait.bytes += piece.length;
  }).finally(() => (wait.isOver = true));
  while (!wait.isOver) {
    const started = performance.now();
    await client.call('getVersion');
    wait.ms = Math.max(wait.ms, performance.now() - started);
    await setTimeout(2);
  }
  await fetched;
  client.close();
  return wait;
}

function measureUnderLoad(ms, quick) {
  const [probe, heapFile] = [tempFile('heap_probe.so'), tempFile('heap.txt')];
  run(['gcc', '-O2', '-shared', '-fPIC', '-o', probe, `${sourceDir}/bench/heap_probe.c`,
    '-pthread']);
  return whileServing({
    flags: ['-F', `${quick ? 100 : FILLING_HZ}`],
    command: [busyProgram(quick ? 0 : 200)],
    // Blocks in malloc's caches would count as in use.
    prefix: ['env', `LD_PRELOAD=${probe}`, `HEAP_PROBE_FILE=${heapFile}`,
      'GLIBC_TUNABLES=glibc.malloc.tcache_count=0'],
  }, async (served) => {
    // The opening zones are served only for as long as the samples reach back to them.
    const waits = [await timeBystander(served, 'getVMTimeline')];
    if (!quick) await fillHistory(served);
    waits.push(await timeBystander(served, 'getCpuSamples'));
    return { waits, ...await watchCrowd(served, heapFile, ms) };
  });
}

/** @type {import('./results.mjs').Part} */
export const serving = {
  title: 'Serving clients',
  async measure(quick) {
    const ms = quick ? 3000 : 60e3;
    progress('Profiler.stop');
    const stops = await whileServing({ flags: ['-F', '1000'], command: [busyProgram()] },
      (served) => timeStops(served, ms));
    progress(`${CLIENTS} clients`);
    const { waits, counts, rests } = await measureUnderLoad(ms, quick);
    const times = stops.map((stop) => stop.ms);
    return {
      text: `Profiler.stop after ${ms / 1000} s at 1 kHz, with ${stops[0].samples} samples, took \
${range(times, milliseconds)} for ${STOPS} clients, including their parsing.

${markdownTable(['Request', 'Reply', 'Longest wait of another client'],
  waits.map((wait) => [wait.method, megabytes(wait.bytes), milliseconds(wait.ms)]))}

${CLIENTS} clients of both protocols took ${counts.answered} results, stalled ${counts.stalled} \
times and vanished ${counts.dropped} times in ${ms / 1000} s. The program's own checks passed. The \
history was ${quick ? 'still filling' : 'full from the start'}.

${markdownTable(['After quarter', 'Heap in use', 'Resident'],
  rests.map(({ heap, resident }, i) => [i, megabytes(heap), megabytes(resident)]))}`,
      targets: [
        worstCase(`Profiler.stop after a minute at 1 kHz: within ${MOST_STOP_MS} ms`, 'serve',
          times, { atMost: MOST_STOP_MS }, milliseconds),
        worstCase(`A long reply keeps another client waiting at most ${MOST_WAIT_MS} ms`, 'serve',
          waits.map((wait) => wait.ms), { atMost: MOST_WAIT_MS }, milliseconds),
        worstCase(`${CLIENTS} unruly clients: the heap grows by at most ${megabytes(MOST_GROWTH)}`,
          'serve', rests.slice(1).map(({ heap }) => heap - rests[0].heap), { atMost: MOST_GROWTH },
          megabytes),
      ],
    };
  },
};
