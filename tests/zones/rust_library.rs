struct Atlas<T>(T);

impl<T: Fn()> Atlas<T> {
    fn rebuild(&self) {
        let _zone = hotwick::method!("Atlas");
        let run = || {
            let _zone = hotwick::section!("glyphs", stream = "text");
            (self.0)();
        };
        run();
    }
}

#[no_mangle]
pub extern "C" fn rust_library(inner: extern "C" fn()) {
    let _zone = hotwick::function!();
    Atlas(|| inner()).rebuild();
    hotwick::frame!("frame");
}
