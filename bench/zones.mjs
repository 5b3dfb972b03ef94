import fs from 'node:fs';

import { program, reportJson, run, zoneNests } from '../tests/e2e/support/index.mjs';
import { usableProfilers, withRecording } from './profilers.mjs';
import { markdownTable, median, progress, quartiles, range, worstCase } from './results.mjs';

const NESTS = ['outer', 'outer;first', 'outer;first;leaf', 'outer;second'];

const ns = (value) => `${value.toFixed(1)} ns`;
const times = (value) => `${value.toFixed(2)} times`;
const bytes = (value) => value.toFixed(2);
const millions = (value) => `${(value / 1e6).toFixed(1)} million`;

const parsePairs = (text) => text.trim().split('\n').map((line) => {
  const [empty, floor, zone] = line.split(' ').map(Number);
  return { empty, floor, zone };
});

/** A target for the median of many pairs. @returns {import('./results.mjs').Target} */
function typical(goal, subject, values, atMost, format) {
  const [low, high] = quartiles(values);
  return {
    goal,
    subject,
    figure: format(median(values)),
    spread: `${range([low, high], format)} (middle half)`,
    met: median(values) <= atMost,
    withinNoise: low <= atMost && high > atMost,
  };
}

function measureCost(profiler, pairCount) {
  progress(`cost: ${profiler.name}`);
  const command = [program('zone_rate'), 'cost', String(pairCount)];
  return withRecording(profiler, command, ({ file, stdout }) => {
    const pairs = parsePairs(stdout);
    const goal = 'A recorded zone: at most 1.25 times two counter reads and two stores';
    const ratios = pairs.map(({ zone, floor }) => zone / floor);
    const target = typical(goal, profiler.name, ratios, 1.25, times);
    target.met &&= reportJson(file).lost_zones === 0; // A dropped zone is cheaper.
    return { name: profiler.name, pairs, target };
  });
}

function measureRun(profiler, { name, threads, zones, rate }) {
  progress(`${name}: ${profiler.name}`);
  const command = [program('zone_rate'), 'run', ...[threads, zones, rate].map(String)];
  return withRecording(profiler, command, ({ file, stdout, whole, program: own }) => {
    const report = reportJson(file);
    const produced = threads * zones;
    const kept = report.zones.reduce((sum, { count }) => sum + count, 0);
    const isWhole = ({ count, unfinished, abandoned }) =>
      count === produced / NESTS.length && !unfinished && !abandoned;
    return {
      name,
      profiler,
      produced,
      kept,
      lost: report.lost_zones,
      lostSamples: report.lost,
      rate: Number(stdout),
      exact: kept === produced && report.zones.every(isWhole)
        && zoneNests(file).join() === NESTS.join(),
      cpuNs: 1000 * whole.cpuUs / produced,
      collectorNs: 1000 * (whole.cpuUs - own.cpuUs) / kept,
      bytesPerZone: fs.statSync(file).size / kept,
    };
  });
}

/** @returns {import('./results.mjs').Target} */
function runTarget(goal, { profiler, produced, kept, lost, rate }, met) {
  const figure = `${kept} kept and ${lost} lost of ${produced}`;
  return { goal, subject: profiler.name, figure, spread: `at ${millions(rate)} a second`, met };
}

/** @type {import('./results.mjs').Part} */
export const zones = {
  title: 'Zones',
  measure(quick) {
    const pairCount = quick ? 10 : 400, count = quick ? 2e5 : 1e7;
    const profilers = usableProfilers().filter(({ ours }) => ours);
    const asleep = parsePairs(run([program('zone_rate'), 'cost', String(pairCount)]).stdout);
    const costs = profilers.map((profiler) => measureCost(profiler, pairCount));
    const [steady, paced, flatOut] = [
      { name: 'One thread', threads: 1, zones: 4 * count, rate: 1e7 },
      { name: 'Four threads, paced', threads: 4, zones: count, rate: 2e6 },
      { name: 'Four threads, flat out', threads: 4, zones: count, rate: 0 },
    ].map((shape) => profilers.map((profiler) => measureRun(profiler, shape)));

    const costTable = markdownTable(['Recorder', 'A zone', 'Floor', 'Empty loop'],
      [{ name: 'none', pairs: asleep }, ...costs].map(({ name, pairs }) => [
        name,
        ...['zone', 'floor', 'empty'].map((key) => ns(median(pairs.map((pair) => pair[key])))),
      ]));
    const runTable = markdownTable(
      ['Run', 'Recorder', 'Zones a second', 'Kept', 'Lost', 'Lost samples', 'CPU a zone',
        'Collector, a kept zone', 'Bytes a zone'],
      [...steady, ...paced, ...flatOut].map((each) => [
        each.name, each.profiler.name, millions(each.rate), each.kept, each.lost, each.lostSamples,
        ns(each.cpuNs), ns(each.collectorNs), bytes(each.bytesPerZone),
      ]));
    const whole = [...steady, ...paced];
    return {
      text: `tests/programs/zone_rate.c times zones and the floor, which is two counter reads and \
two stores, in ${pairCount} interleaved pairs. These are the medians.\n\n${costTable}\n\n\
CPU is the kernel's figure for the program and Hotwick together, for each zone produced.\n\n\
${runTable}`,
      targets: [
        ...costs.map(({ target }) => target),
        typical('A zone with no recorder: at most 1 ns', 'its loop included',
          asleep.map(({ zone }) => zone), 1, (value) => `${value.toFixed(2)} ns`),
        ...steady.map((each) => runTarget('No zone lost at 10 million a second', each,
          each.exact && each.rate > 9.9e6)),
        ...paced.map((each) => runTarget('Four threads: exact counts and nesting', each,
          each.exact)),
        ...flatOut.map((each) => runTarget('Flat out: kept plus lost equals produced', each,
          each.kept + each.lost === each.produced)),
        worstCase('File size: at most 3 bytes a zone', `${whole.length} runs`,
          whole.map(({ bytesPerZone }) => bytesPerZone), { atMost: 3 }, bytes),
        worstCase('CPU over all processes: at most 100 ns a zone', `${whole.length} runs`,
          whole.map(({ cpuNs }) => cpuNs), { atMost: 100 }, ns),
      ],
    };
  },
};
