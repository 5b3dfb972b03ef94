// Imports traces like Chromium's, of the usual size and of ten times that.
import fs from 'node:fs';

import { findTool, hotwickCommand, run, tempFile } from '../tests/e2e/support/index.mjs';
import { markdownTable, median, progress, worstCase } from './results.mjs';

const THREADS = 8;
const TASKS_PER_ROUND = 40;
const TASK_US = 500;
const NAMES = ['FunctionCall', 'UpdateLayoutTree', 'Layout', 'PrePaint', 'Paint', 'ParseHTML'];

/** The events of one thread for 20 ms: tasks, with children before their parents, and a chunk. */
function* eventsOfRound(round, thread, random) {
  const task = { pid: 4100, tid: 4100 + thread };
  const base = 9632390000 + round * TASKS_PER_ROUND * TASK_US;
  const event = (ph, cat, name, ts, rest) => ({ args: {}, cat, name, ph, ...task, ts, ...rest });
  for (let i = 0; i < TASKS_PER_ROUND; i++) {
    const ts = base + i * TASK_US + random(20);
    const timed = (dur) => ({ dur, tdur: dur - random(5), tts: ts - 9e9 });
    const data = { frame: '848931758504E718AC99037086687B2E', lineNumber: random(900),
      url: `https://example.com/static/chunk-${random(50)}.js` };
    yield event('X', 'devtools.timeline', NAMES[random(NAMES.length)], ts + 10,
      { ...timed(20 + random(200)), args: { data } });
    yield event('B', 'v8', 'V8.Execute', ts + 240);
    yield event('E', 'v8', 'V8.Execute', ts + 250 + random(100));
    yield event('X', 'disabled-by-default-devtools.timeline', 'RunTask', ts, timed(400));
    if (i % 8) continue;
    const id2 = { local: `0x${thread}${i}` };
    yield event('b', 'cc,benchmark', 'PipelineReporter', ts, { id2 });
    yield event('e', 'cc,benchmark', 'PipelineReporter', ts + 3000, { id2 });
    yield event('C', 'memory', 'Heap', ts, { args: { used: 4e6 + random(1e6) } });
  }
  const chunk = (name, data) => (
    event('P', 'disabled-by-default-v8.cpu_profiler', name, base,
      { id: `0x${thread}`, args: { data } }));
  if (!round) yield chunk('Profile', { startTime: base });
  const id = round + 1;
  const callFrame = { functionName: round ? `function${random(3000)}` : '(root)', scriptId: 12 };
  const times = (make) => Array.from({ length: 100 }, make);
  yield chunk('ProfileChunk', {
    cpuProfile: {
      nodes: [{ callFrame, id, parent: round ? 1 + random(round) : undefined }],
      samples: times(() => 1 + random(id)),
    },
    timeDeltas: times(() => 190 + random(21)),
  });
}

function writeTrace(megabytes) {
  const file = tempFile('trace.json');
  const descriptor = fs.openSync(file, 'w');
  let seed = 1;
  const random = (limit) => (seed = seed * 48271 % 2147483647) % limit;
  let size = fs.writeSync(descriptor, '{"traceEvents":[\n');
  for (let round = 0; size < megabytes * 1e6; round++) {
    for (let thread = 0; thread < THREADS; thread++) {
      const lines = [...eventsOfRound(round, thread, random)].map((each) => JSON.stringify(each));
      size += fs.writeSync(descriptor, `${lines.join(',\n')},\n`);
    }
  }
  fs.writeSync(descriptor, '{}]}\n');
  fs.closeSync(descriptor);
  return file;
}

// The kernel's figure for a child's peak memory, which Node does not pass on.
const MEASURE = `import os, sys, time
start = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))`;

function measureSize(megabytes, rounds) {
  progress(`${megabytes} MB`);
  const file = writeTrace(megabytes);
  const runs = Array.from({ length: rounds }, () => {
    const { stderr }
      = run([findTool('python3'), '-c', MEASURE, ...hotwickCommand(), 'report', file]);
    return stderr.trim().split('\n').at(-1).split(' ').map(Number);
  });
  fs.rmSync(file);
  return {
    megabytes,
    seconds: median(runs.map(([seconds]) => seconds)),
    speeds: runs.map(([seconds]) => megabytes / seconds),
    memory: median(runs.map(([, kibibytes]) => kibibytes * 1024 / 1e6)),
  };
}

/** @type {import('./results.mjs').Part} */
export const imports = {
  title: 'Importing a trace',
  measure(quick) {
    const [usual, large] = (quick ? [1, 10] : [50, 500])
      .map((size) => measureSize(size, quick ? 1 : 3));
    const subject = `${large.megabytes} MB`;
    const times = (value) => `${value.toFixed(2)} times`;
    return {
      text: markdownTable(['Trace', 'Time to the report', 'Speed', 'Peak memory'],
        [usual, large].map(({ megabytes, seconds, memory }) => [`${megabytes} MB`,
          `${seconds.toFixed(2)} s`, `${Math.round(megabytes / seconds)} MB/s`,
          `${Math.round(memory)} MB`])),
      targets: [
        worstCase('Import at 50 MB/s', subject, large.speeds, { atLeast: 50 },
          (speed) => `${Math.round(speed)} MB/s`),
        worstCase('Import in less memory than the trace', subject, [large.memory / large.megabytes],
          { atMost: 1 }, times),
        worstCase('Tenfold trace: tenfold time', subject, [large.seconds / usual.seconds],
          { atMost: 10 }, times),
        worstCase('Tenfold trace: tenfold memory', subject, [large.memory / usual.memory],
          { atMost: 10 }, times),
      ],
    };
  },
};
