// Stands between Hotwick and a real peer, and keeps what they said.
import { once } from 'node:events';
import http from 'node:http';

import { WebSocket, WebSocketServer } from 'ws';

/**
 * @typedef {{method: string, params: any, result?: any, error?: any}} Call
 * @param {import('node:test').TestContext} t
 * @param {string} target The peer's WebSocket.
 * @param {(call: Call) => void} [tamper] May change an answer before Hotwick gets it.
 * @returns {Promise<{uri: string, calls: Call[], events: any[], of: (method: string) => Call[]}>}
 *   Calls are in the order of their answers.
 */
export async function recordingProxy(t, target, tamper = () => {}) {
  const [calls, events] = [[], []];
  const server = http.createServer((_, response) => response.writeHead(404).end());
  new WebSocketServer({ server }).on('connection', (client) => {
    const peer = new WebSocket(target, { perMessageDeflate: false, maxPayload: 0 });
    const opened = once(peer, 'open');
    const requests = new Map();
    for (const [one, other] of [[client, peer], [peer, client]]) {
      one.on('error', () => {}).on('close', () => other.close());
    }
    client.on('message', async (text) => {
      const request = JSON.parse(text);
      requests.set(request.id, request);
      await opened;
      peer.send(String(text));
    });
    peer.on('message', (text) => {
      const message = JSON.parse(text);
      if (!requests.has(message.id)) {
        events.push(message);
        client.send(String(text));
        return;
      }
      const call = { ...requests.get(message.id), ...message };
      tamper(call);
      calls.push(call);
      const { id, result, error } = call;
      client.send(JSON.stringify(error ? { id, error } : { id, result }));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  return {
    uri: `ws://127.0.0.1:${server.address().port}/ws`,
    calls,
    events,
    of: (name) => calls.filter(({ method }) => method === name),
  };
}
