//! The text form with the order of its axes' handles, by which the targets break ties.
//!
//! With that order, a kernel that is read back compiles to the same code. It stands in a comment on the first line,
//! unless it is the order in which the text declares the axes.

use crate::{Axis, Diagnostic, Kernel, Location};

const MARK: &str = "// axes ";

impl Kernel {
    /// The text form, from which [`Kernel::parse_ordered`] recovers the order of the axes.
    pub fn to_ordered_string(&self) -> String {
        let (text, declared) = self.print_with_axes();
        let mut sorted = declared.clone();
        sorted.sort();
        if sorted == declared {
            return text;
        }
        let ranks = declared.iter().map(|axis| sorted.partition_point(|other| other < axis).to_string());
        format!("{MARK}{}\n{text}", ranks.collect::<Vec<_>>().join(" "))
    }

    /// [`Kernel::parse`], for what [`Kernel::to_ordered_string`] wrote.
    pub fn parse_ordered(text: &str) -> Result<Kernel, Diagnostic> {
        let list = text.lines().next().and_then(|line| line.strip_prefix(MARK)).unwrap_or_default();
        let ranks: Vec<u32> = list.split_whitespace().map(|rank| rank.parse().unwrap_or(u32::MAX)).collect();
        let mut sorted = ranks.clone();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..ranks.len() as u32) {
            return Err(Diagnostic::new(&Location::default(), "the order of the axes is not a permutation"));
        }
        Kernel::parse_with_axes(text, ranks.into_iter().map(Axis::from_u32).collect())
    }
}

#[test]
fn the_order_survives_the_text() {
    let text = "// axes 1 0\nkernel k(y: &mut f32[M, N]) { grid m = span(M), n = span(N) { store y[m, n] = 0.0 } }";
    let kernel = Kernel::parse_ordered(text).unwrap();
    assert_eq!(kernel.axes.values().map(|axis| &*axis.name).collect::<Vec<_>>(), ["n", "m"]);
    assert_eq!(Kernel::parse_ordered(&kernel.to_ordered_string()).as_ref(), Ok(&kernel));
    assert_eq!(Kernel::parse(text).unwrap().to_ordered_string(), kernel.to_string());
    assert!(Kernel::parse_ordered(&text.replace("1 0", "1 1")).is_err());
}
