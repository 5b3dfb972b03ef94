// Many clients of both protocols that start, stop, stall and vanish.
import assert from 'node:assert/strict';
import { on, once } from 'node:events';
import { setTimeout } from 'node:timers/promises';

import WebSocket from 'ws';

import { openCdp } from './cdp.mjs';
import { seededRandom } from './statistics.mjs';

async function connect(url) {
  const socket = new WebSocket(url);
  await once(socket, 'open');
  let id = 0;
  const send = (method, params = {}) => socket.send(JSON.stringify({ id: ++id, method, params }));
  return { socket, send };
}

/**
 * Each starts a recording. It gives its socket, the request for the result, and what that matches.
 */
const visits = [
  async function profiler({ devToolsUrl }) {
    const { socket, call } = await openCdp(devToolsUrl);
    await call('Profiler.enable');
    await call('Profiler.start');
    return { socket, last: { method: 'Profiler.stop' }, answer: /"profile"/ };
  },
  async function tracing({ devToolsUrl }) {
    const { socket, call } = await openCdp(devToolsUrl);
    await call('Tracing.start');
    return { socket, last: { method: 'Tracing.end' }, answer: /tracingComplete/ };
  },
  async function vmService({ vmUrl }) {
    const now = (await (await fetch(`${vmUrl}getVMTimelineMicros`)).json()).result.timestamp;
    const { isolates } = (await (await fetch(`${vmUrl}getVM`)).json()).result;
    const { socket, send } = await connect(`${vmUrl.replace('http', 'ws')}ws`);
    send('streamListen', { streamId: 'Timeline' });
    send('streamListen', { streamId: 'Isolate' });
    const params = { isolateId: isolates[0].id, timeOriginMicros: now, timeExtentMicros: 60e6 };
    return { socket, last: { method: 'getCpuSamples', params }, answer: /"CpuSamples"/ };
  },
];

async function answered(socket, pattern) {
  const messages = on(socket, 'message', { signal: AbortSignal.timeout(60e3) });
  for await (const [text] of messages) if (pattern.test(text)) return;
}

/**
 * @param {{devToolsUrl: string, vmUrl: string}} served
 * @param {{clients: number, ms: number, longestMs: number}} options The last is for one recording.
 * @returns {Promise<{answered: number, stalled: number, dropped: number}>}
 */
export async function runCrowd(served, { clients, ms, longestMs }) {
  const random = seededRandom(6);
  const counts = { answered: 0, stalled: 0, dropped: 0 };
  const endings = Object.keys(counts);
  const deadline = Date.now() + ms;
  async function client(_, index) {
    let turn = index;
    do {
      const { socket, last, answer } = await visits[index % visits.length](served);
      const ending = endings[Math.floor(turn++ / visits.length) % endings.length];
      await setTimeout(random() * longestMs);
      assert.equal(socket.readyState, WebSocket.OPEN);
      if (ending === 'stalled') socket.pause();
      if (ending !== 'dropped') socket.send(JSON.stringify({ id: 99, ...last }));
      if (ending === 'answered') await answered(socket, answer);
      if (ending === 'stalled') await setTimeout(random() * longestMs);
      socket.terminate();
      counts[ending]++;
    } while (Date.now() < deadline);
  }
  await Promise.all(Array.from({ length: clients }, client));
  return counts;
}
