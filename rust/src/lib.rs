//! Zones for the Hotwick profiler, on the same timeline as those of `<hotwick/zones.h>`.
//!
//! ```
//! struct Atlas;
//!
//! impl Atlas {
//!     fn rebuild(&self) {
//!         let _zone = hotwick::method!("Atlas"); // Atlas::rebuild
//!     }
//! }
//!
//! fn draw(atlas: &Atlas) {
//!     let _zone = hotwick::function!(); // draw
//!     let text = hotwick::section!("text");
//!     atlas.rebuild();
//!     drop(text);
//!     hotwick::frame!("frame");
//! }
//! # draw(&Atlas);
//! ```
//!
//! They do nothing until `hotwick record`, or the embedding library, starts a recording. There is
//! nothing to link. The `disable` feature, or any platform but x86-64 Linux, compiles them away.

use std::marker::PhantomData;

#[cfg(all(
    target_os = "linux",
    target_arch = "x86_64",
    target_pointer_width = "64",
    not(feature = "disable")
))]
#[path = "on.rs"]
mod backend;
#[cfg(not(all(
    target_os = "linux",
    target_arch = "x86_64",
    target_pointer_width = "64",
    not(feature = "disable")
)))]
#[path = "off.rs"]
mod backend;

#[doc(hidden)]
pub use backend::Site;

/// What a site is, as `<hotwick/zones.h>` numbers it.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Section = 1,
    Function,
    Method,
    Frame,
    Mark = 6,
}

/// An open zone, which ends when this is dropped. It belongs to its thread, so do not hold it
/// across an `await`.
#[must_use = "the zone ends at once unless it is kept: `let _zone = ...`"]
pub struct Zone {
    token: u64,
    on_one_thread: PhantomData<*const ()>,
}

impl Zone {
    #[doc(hidden)]
    #[inline(always)]
    pub fn begin(site: &'static Site) -> Zone {
        Zone { token: site.begin(), on_one_thread: PhantomData }
    }
}

impl Drop for Zone {
    #[inline(always)]
    fn drop(&mut self) {
        backend::end(self.token);
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! site_ {
    ($kind:ident, $label:expr, $stream:literal) => {{
        // Its own path names the function around it.
        fn here() -> &'static str {
            ::std::any::type_name::<Here>()
        }
        struct Here;
        static SITE: $crate::Site = $crate::Site::new(
            $crate::Kind::$kind,
            concat!($label, "\0"),
            concat!($stream, "\0"),
            concat!(file!(), "\0"),
            line!(),
            here,
        );
        &SITE
    }};
}

/// A zone named after the function around it. Takes an optional `stream = "name"`, as all do.
#[macro_export]
macro_rules! function {
    () => {
        $crate::function!(stream = "")
    };
    (stream = $stream:literal) => {
        $crate::Zone::begin($crate::site_!(Function, "", $stream))
    };
}

/// A zone named `Type::function`, given the type's name.
#[macro_export]
macro_rules! method {
    ($type:literal) => {
        $crate::method!($type, stream = "")
    };
    ($type:literal, stream = $stream:literal) => {
        $crate::Zone::begin($crate::site_!(Method, $type, $stream))
    };
}

/// A zone with the given name.
#[macro_export]
macro_rules! section {
    ($name:literal) => {
        $crate::section!($name, stream = "")
    };
    ($name:literal, stream = $stream:literal) => {
        $crate::Zone::begin($crate::site_!(Section, $name, $stream))
    };
}

/// Ends this thread's frame of that name, and begins the next.
#[macro_export]
macro_rules! frame {
    ($name:literal) => {
        $crate::frame!($name, stream = "")
    };
    ($name:literal, stream = $stream:literal) => {
        $crate::site_!(Frame, $name, $stream).put()
    };
}

/// Has `hotwick record --last` write a dump that names this reason, even while streams are off.
#[macro_export]
macro_rules! dump {
    ($reason:literal) => {
        $crate::site_!(Mark, concat!("[dump] ", $reason), "").put()
    };
}
