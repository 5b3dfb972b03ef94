// Works in the main thread until its standard input ends, or for as many rounds as its argument
// says. One worker runs from the start, and lines of input start and end another in turn.
const { Worker, isMainThread, workerData } = require('node:worker_threads');

function grind(steps) {
  let value = 1;
  for (let i = 0; i < steps; i++) value = (value * 31 + i) % 1000003;
  return value;
}

function errand() {
  let value = 1;
  for (let i = 0; i < 2e6; i++) value = (value * 17 + i) % 999983;
  return value;
}

function main(rounds) {
  if (rounds === Infinity) {
    new Worker(process.argv[1], { name: 'steady' }).unref();
    let brief;
    process.stdin.on('end', () => (rounds = 0)).on('data', () => {
      brief?.terminate();
      brief = brief ? null : new Worker(process.argv[1], { name: 'brief', workerData: 'brief' })
        .on('exit', () => console.log('errand done'));
    });
  }
  (function round() {
    console.time('round');
    grind(3e6);
    console.timeEnd('round');
    if (--rounds > 0) setTimeout(round, 10);
  })();
}

if (isMainThread) main(Number(process.argv[2] ?? Infinity));
else if (workerData) setInterval(errand, 1);
else setInterval(() => grind(5e5), 30);
