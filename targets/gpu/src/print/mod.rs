//! The printers. Each spells the SIMT IR one statement at a time, and decides nothing.

pub mod ptx;
pub mod wgsl;

/// Appends a formatted line to a `String`.
macro_rules! emit {
    ($text:expr, $($format:tt)*) => {{
        // Writing to a `String` cannot fail.
        let _ = std::fmt::Write::write_fmt(&mut $text, format_args!($($format)*));
        $text.push('\n');
    }};
}
use emit;
