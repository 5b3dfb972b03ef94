// What the tests of Chrome traces share.
import assert from 'node:assert/strict';

import { sumByName } from './exports.mjs';
import { synthetic } from './synthetic.mjs';

/** @param {Buffer} bytes @returns {any[]} */
export function parseTrace(bytes) {
  const events = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  for (const event of events) {
    for (const key of ['name', 'cat', 'ph', 'pid', 'tid', 'ts']) assert.ok(key in event, key);
  }
  return events;
}

/**
 * Joins the chunks as a viewer does, and checks what must hold for every profile.
 * @param {any[]} events
 * @returns {{tid: number, chunks: any[], nodes: any[], spans: [string, number][]}[]}
 */
export function profilesOf(events) {
  return events.filter(({ name }) => name === 'Profile').map(({ id, tid, ts, args }) => {
    assert.deepEqual(args.data, { startTime: ts });
    const own = events.filter((event) => event.name === 'ProfileChunk' && event.id === id);
    assert.ok(own.every((event) => event.tid === tid));
    const chunks = own.map((event) => event.args.data);
    assert.deepEqual(Object.keys(chunks.pop()), ['endTime']);
    const [nodes, samples, deltas] = [[], [], []];
    for (const { cpuProfile = {}, timeDeltas = [] } of chunks) {
      for (const node of cpuProfile.nodes ?? []) {
        assert.equal(node.id, nodes.push(node));
        assert.ok(node.id === 1 ? !('parent' in node) : node.parent < node.id);
      }
      assert.equal(timeDeltas.length, cpuProfile.samples?.length ?? 0);
      assert.ok(timeDeltas.length <= 100 && timeDeltas.every((delta) => delta >= 0));
      samples.push(...(cpuProfile.samples ?? []).map((node) => nodes[node - 1].callFrame));
      deltas.push(...timeDeltas);
    }
    const spans = deltas.slice(1).map((us, index) => [samples[index].functionName, us]);
    return { tid, chunks, nodes, spans };
  });
}

/** @param {any[]} events @returns {Record<string, number>} Self times by the viewers' rule. */
export function viewerTimes(events) {
  const spans = profilesOf(events).flatMap((profile) => profile.spans);
  return sumByName(spans.filter(([name]) => name !== '(idle)'));
}

/** Two threads with samples and every kind of mark. The isolate `script` runs on both. */
export function markedRecording() {
  const times = (count, stack, thread, from = 0) => Array.from({ length: count },
    (_, index) => ({ stack, us: 1000, thread, at: from + 1000 * (index + 1) }));
  const marks = (thread, rows) => rows.map(([at, kind, name, value]) => (
    { at, kind, name, value, thread }));
  return synthetic([
    ...times(10, ['main', 'parse'], 'main'),
    ...times(20, ['main', 'paint'], 'main', 10000),
    ...times(8, ['run', 'compress'], 'worker', 30000),
    ...times(4, ['run', 'hash'], 'worker', 40000),
  ], {
    endUs: 50000,
    marks: [
      ...marks('main', [
        [0, 'frame', 'frame'], [10, 'created', 'script'], [20, 'created', 'other'],
        [30, 'isolate', 'script'], [40, 'vmTag', 'compiling'], [500, 'begin', 'load'],
        [600, 'number', '', 0.1 + 0.2], [700, 'text', '', 'a "file"'],
        [1500.25, 'begin', 'decode'], [2000, 'pause'], [3000, 'resume'], [4500.75, 'end'],
        [5000, 'spanBegin', 'fetch', 31], [10500, 'isolate', 'other'], [10600, 'vmTag'],
        [12500, 'end'], [13000, 'counter', 'queue', 7], [14000, 'instant', 'saved'],
        [16000, 'frame', 'frame'], [20500, 'isolate'], [21000, 'begin', 'jump'],
        [22000, 'abandoned'], [23000, 'destroyed', 'other'], [32000, 'frame', 'frame'],
      ]),
      ...marks('worker', [
        [30000, 'userTag', 'batch'], [30100, 'isolate', 'script'], [30500, 'begin', 'pack'],
        [35000, 'spanEnd', 'fetch', 31], [37500, 'end'], [38500, 'isolate'],
        [39000, 'begin', 'gone'], [39100, 'dropped'], [39100, 'gap'], [41000, 'begin', 'wait'],
        [50000, 'unfinished'],
      ]),
    ],
  });
}
