// Redis under load with `--last 10 --push`, while the server of the profiles has bad spells.
import assert from 'node:assert/strict';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';

import { hotwickCommand, missing, start, tempDir } from '../tests/e2e/support/index.mjs';
import { mergedByPprof, pushCounts, startPyroscope } from '../tests/e2e/support/pyroscope.mjs';
import { FLAT_GROWTH, memoryOf } from './memory.mjs';
import { markdownTable, percent, progress, worstCase } from './results.mjs';

/**
 * The server's spells. Their lengths count intervals, of which there are 120. The outage is long
 * enough to overflow the queue, so that some profiles must be dropped.
 * @param {number} intervalMs
 * @returns {{name: string, length: number, isDown?: boolean,
 *   behaviour?: import('../tests/e2e/support/pyroscope.mjs').Behaviour}[]}
 */
function spells(intervalMs) {
  const headers = { 'Retry-After': `${Math.ceil((2 * intervalMs) / 1000)}` };
  return [
    { name: 'Well', length: 24 },
    { name: 'Down', length: 42, isDown: true },
    { name: 'Well', length: 6 },
    { name: 'Slow', length: 9, behaviour: { delayMs: 1.2 * intervalMs } },
    { name: '429', length: 9, behaviour: { status: 429, headers } },
    { name: '500', length: 9, behaviour: { status: 500 } },
    { name: 'Well', length: 21 },
  ];
}

/** @param {string} url @param {number} intervalMs */
async function startRedis(url, intervalMs) {
  const folder = tempDir();
  const socket = path.join(folder, 'redis.sock');
  const recorder = start([
    ...hotwickCommand(), 'record', '--alloc', '--last', '10', '-o', path.join(folder, 'last.hwk'),
    '--push', url, '--push-interval', `${intervalMs}ms`, '--',
    'redis-server', '--port', '0', '--unixsocket', socket, '--dir', folder, '--save', '',
    '--appendonly', 'no',
  ], { timeout: 3600e3 });
  await recorder.printed(/ready to accept connections/i);
  // With a fixed set of keys, Redis itself has no cause to grow.
  const load = start(['redis-benchmark', '-s', socket, '-l', '--csv', '-n', '10000', '-r', '1000',
    '-t', 'set,get,incr,hset,zadd'], { timeout: 3600e3 });
  return { recorder, load, pid: Number(recorder.output.stdout.match(/^(\d+):[CM] /m)[1]) };
}

/** @param {number} intervalMs */
async function endure(intervalMs) {
  const server = await startPyroscope();
  const { recorder, load, pid } = await startRedis(server.url, intervalMs);
  const rows = [];
  try {
    for (const { name, length, isDown, behaviour = {} } of spells(intervalMs)) {
      progress(`${name}, for ${(length * intervalMs) / 1000} s`);
      server.behave = () => behaviour;
      await (isDown ? server.down() : server.up());
      await setTimeout(length * intervalMs);
      rows.push({
        name,
        seconds: (rows.at(-1)?.seconds ?? 0) + (length * intervalMs) / 1000,
        accepted: server.accepted.length,
        Hotwick: memoryOf(recorder.child.pid).resident,
        Redis: memoryOf(pid).resident,
      });
    }
    assert.equal(load.child.exitCode, null, `the load ended early: ${load.output.stderr}`);
  } finally {
    load.child.kill();
    recorder.child.kill();
  }
  const { stderr } = await recorder.finished;
  server.down();
  return { server, rows, counts: pushCounts(stderr) };
}

/** @type {import('./results.mjs').Part} */
export const alwaysOn = {
  title: 'Always on: Redis with --last and --push',
  async measure(quick) {
    const absent = missing('redis-server', 'redis-benchmark');
    if (absent) return { text: `Left out: ${absent}.`, targets: [] };
    const intervalMs = Number(process.env.HOTWICK_PUSH_INTERVAL_MS ?? (quick ? 250 : 10e3));
    const { server, rows, counts: { produced, delivered, dropped } } = await endure(intervalMs);
    for (const [kind, type] of [['process_cpu', 'cpu'], ['memory', 'alloc_space']]) {
      const profiles = server.accepted.filter((each) => each.kind === kind);
      assert.ok(Object.keys(mergedByPprof(profiles, type)).length, `no ${kind} profile`);
    }
    const distinct = new Set(server.accepted.map(({ kind, timeNs }) => kind + timeNs)).size;
    const table = markdownTable(['Server', 'Until', 'Profiles accepted', 'Hotwick', 'Redis'],
      rows.map(({ name, seconds, accepted, Hotwick, Redis }) =>
        [name, `${seconds} s`, accepted, Hotwick.toFixed(1), Redis.toFixed(1)]));
    const [first, ...later] = rows;
    return {
      text: `Resident MiB at the end of each spell.\n\n${table}`,
      targets: [
        ...['Hotwick', 'Redis'].map((name) => worstCase(
          `Memory: flat from ${first.seconds} s to ${rows.at(-1).seconds} s `
          + `(within ${100 * FLAT_GROWTH}%)`,
          name, later.map((row) => row[name] / first[name] - 1), { atMost: FLAT_GROWTH }, percent)),
        {
          goal: 'Delivered plus dropped equals produced, and the server agrees',
          subject: 'Profiles',
          figure: `${delivered} + ${dropped} of ${produced}`,
          spread: `the server took ${server.accepted.length}, of which ${distinct} differ, and `
            + `found ${server.faults.length} faulty`,
          met: delivered + dropped === produced && delivered === distinct
            && distinct === server.accepted.length && !server.faults.length,
        },
      ],
    };
  },
};
