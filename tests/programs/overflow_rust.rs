// Works on a thread, then overflows its stack, which Rust reports from a small signal stack.
use std::hint::black_box;

#[inline(never)]
fn descend(depth: u64) -> u64 {
    let frame = black_box([depth; 64]);
    if frame[0] == u64::MAX { 0 } else { descend(depth + 1) + black_box(frame[1]) }
}

fn main() {
    let worker = std::thread::spawn(|| {
        black_box((0..100_000_000u64).fold(0, |sum, i| black_box(sum ^ i)));
        descend(0)
    });
    worker.join().unwrap();
}
