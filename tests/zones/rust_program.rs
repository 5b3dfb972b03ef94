fn fail() {
    let _zone = hotwick::function!();
    std::panic::resume_unwind(Box::new(()));
}

fn main() {
    let _zone = hotwick::function!();
    assert!(std::panic::catch_unwind(fail).is_err());
    let worker = std::thread::spawn(|| {
        let _zone = hotwick::section!("worker");
    });
    worker.join().unwrap();
    hotwick::dump!("done");
    println!("ok");
}
