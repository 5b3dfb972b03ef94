import { seededRandom } from '../tests/e2e/support/index.mjs';
import { synthetic } from '../tests/e2e/support/synthetic.mjs';

const THREADS = ['main', 'render', 'audio', 'loader'];

/**
 * Stacks 30 deep that share their outer parts, and zones three deep in frames of a hundred.
 * @param {number} count Of samples. There is a stack for each twenty.
 * @param {number} zones
 * @returns {string}
 */
export function bigRecording(count, zones) {
  const random = seededRandom(1), stacks = [['main']];
  while (stacks.length < count / 20) {
    const outer = stacks[random(stacks.length)].slice(0, 27);
    stacks.push([...outer, ...Array.from({ length: 3 }, () => `function_${random(5000)}`)]);
  }
  const samples = Array.from({ length: count }, (_, index) => ({
    stack: stacks[random(1 + random(stacks.length))],
    us: 1000,
    at: 250 * index + 1000 + random(1e5) / 1e3,
    thread: THREADS[index % 4],
  }));
  const marks = [];
  for (let zone = 0, at = 0; zone < zones; zone += 4) {
    const add = (kind, name) => marks.push({ at: at += random(25e4) / 1e3, kind, name });
    for (const step of 'bbebbeee') add(...step === 'b' ? ['begin', `zone ${random(12)}`] : ['end']);
    if (zone % 100 === 0) add('frame', 'frame');
  }
  return synthetic(samples, { marks });
}
