// Our Chrome traces in the programs that people open them with.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { exported, selfTimes, sumByName } from './support/exports.mjs';
import { folded, memoize, missingBrowser, program, record, tempFile } from './support/index.mjs';
import { speedscopeTimes } from './support/speedscope.mjs';
import {
  devToolsTracks, missingPerfetto, withDevTools, withPerfetto,
} from './support/trace_viewers.mjs';
import { markedRecording } from './support/traces.mjs';

const recording = memoize(markedRecording);
const trace = memoize(() => exported(recording(), 'json'));
const timesOf = (thread) => selfTimes(folded(recording(), ['--thread', thread]));

async function analyze(file) {
  const { analyzeEvents } = await import('@paulirish/trace_engine/analyze-trace.mjs');
  const { data } = (await analyzeEvents(JSON.parse(fs.readFileSync(file, 'utf8')))).parsedTrace;
  const threads = [...data.Renderer.processes.values()]
    .flatMap((process) => [...process.threads.values()])
    .filter((thread) => thread.profileCalls.length)
    .map(({ name, profileCalls }) => [name, sumByName(profileCalls
      .map((call) => [call.callFrame.functionName, data.Renderer.entryToNode.get(call).selfTime])
      .filter(([, us]) => us))]);
  return { threads, groups: data.ExtensionTraceData.extensionTrackData };
}

test("DevTools' engine gives each thread our times and zones", async () => {
  const { threads, groups } = await analyze(trace());
  assert.deepEqual(threads, [['main', timesOf('main')], ['worker', timesOf('worker')]]);
  const zones = groups.map(({ name, entriesByTrack }) => (
    [name, entriesByTrack.Zones.map((zone) => [zone.name, zone.dur])]));
  assert.deepEqual(zones, [
    ['main (100)', [['load', 12000], ['decode', 3000.5], ['jump', 1000]]],
    ['worker (101)', [['pack', 7000], ['gone', 100], ['wait', 9000]]],
  ]);
});

test('each sampled thread has an ordinary event, as older DevTools needs', () => {
  const events = JSON.parse(fs.readFileSync(trace(), 'utf8'));
  const tidsOf = (wanted) => events.filter(wanted).map(({ tid }) => tid);
  assert.deepEqual(tidsOf(({ name }) => name === 'Profile'), [100, 101]);
  assert.deepEqual(tidsOf(({ ph, pid }) => ph === 'I' && pid === 100), [100, 101]);
});

test("DevTools' engine finds every thread and process of a live trace", async () => {
  const output = tempFile('live.json');
  record([program('family'), program('spin'), '50'], { output });
  const { threads } = await analyze(output);
  assert.ok(threads.find(([name]) => name === 'first worker')[1].first_work > 0);
  assert.ok(threads.some(([name]) => name === 'spin'));
});

async function checkDevTools(page, port) {
  const tracks = await devToolsTracks(page, port, trace());
  const shown = tracks.filter(({ bars }) => bars.length)
    .map(({ name, bars }) => [name, [...new Set(bars)]]);
  assert.deepEqual(Object.fromEntries(shown), {
    Timings: ['fetch'],
    main: ['main', 'parse', 'paint'],
    'main (100)/Frames': ['frame'],
    'main (100)/Instants': ['saved'],
    'main (100)/Isolate': ['script', 'other'],
    'main (100)/VM tag': ['compiling'],
    'main (100)/Zones': ['load', 'decode', 'jump'],
    worker: ['run', 'compress', 'hash'],
    'worker (101)/Isolate': ['script'],
    'worker (101)/User tag': ['batch'],
    'worker (101)/Zones': ['pack', 'gone', 'wait'],
  });
}

async function checkPerfetto(query) {
  assert.deepEqual(await query("select name from stats where value and severity != 'info'"), []);
  assert.deepEqual(await query(`select thread.name as thread, slice.name as zone, depth, dur
      from slice join thread_track on track_id = thread_track.id join thread using (utid)
      where dur order by ts`), [
    ['main', 'load', 0, 12e6], ['main', 'decode', 1, 3000500], ['main', 'jump', 0, 1e6],
    ['worker', 'pack', 0, 7e6], ['worker', 'gone', 0, 1e5], ['worker', 'wait', 0, 9e6],
  ]);
  assert.deepEqual(await query(`select slice.name as name, count(*) as count, sum(dur) as ns
      from slice join process_track on track_id = process_track.id group by 1 order by 1`), [
    ['[paused]', 1, 1e6], ['batch', 1, 20e6], ['compiling', 1, 10.56e6], ['fetch', 1, 30e6],
    ['frame', 2, 32e6], ['other', 1, 10e6], ['script', 2, 18.87e6],
  ]);
  assert.deepEqual(await query('select value from counter'), [[7]]);
}

test('in a browser', { skip: missingBrowser() }, (t) => withDevTools(async (page, port) => {
  await t.test('DevTools shows the stacks and marks of each thread',
    () => checkDevTools(page, port));
  await t.test('speedscope has a profile for each thread, with our times', async () => {
    assert.deepEqual(await speedscopeTimes(page, trace()), [timesOf('main'), timesOf('worker')]);
  });
  await t.test('Perfetto has the slices and counters', { skip: missingPerfetto() },
    () => withPerfetto(page, trace(), checkPerfetto));
}));
