// Works on a thread, then overflows its stack, which Rust reports from a small signal stack.

// Debian 12's compiler lacks std::hint::black_box.
fn opaque<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

#[inline(never)]
fn descend(depth: u64) -> u64 {
    let frame = opaque([depth; 64]);
    if frame[0] == u64::MAX { 0 } else { descend(depth + 1) + opaque(frame[1]) }
}

fn main() {
    let worker = std::thread::spawn(|| {
        opaque((0..100_000_000u64).fold(0, |sum, i| opaque(sum ^ i)));
        descend(0)
    });
    worker.join().unwrap();
}
