//! How numbers are spelled for a reader.

/// A figure that may be unknown, for a table.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// A quantity to three digits, with a decimal prefix: `2.15 GFLOP`.
pub fn scaled(value: f64, unit: &str) -> String {
    let prefixes = ["", "k", "M", "G", "T", "P", "E"];
    let step = (1..prefixes.len()).take_while(|&step| value >= 999.5 * 1e3f64.powi(step as i32 - 1)).count();
    let value = value / 1e3f64.powi(step as i32);
    let digits = if step == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.digits$} {}{unit}", prefixes[step])
}

/// Seconds, to three digits or more, in the unit that suits them.
pub fn duration(seconds: f64) -> String {
    let (scale, unit) = [(1.0, "s"), (1e3, "ms"), (1e6, "us")]
        .into_iter()
        .find(|(scale, _)| seconds * scale >= 1.0)
        .unwrap_or((1e9, "ns"));
    format!("{} {unit}", digits(seconds * scale))
}

/// A figure to three digits, or as many as stand before its point.
pub fn digits(value: f64) -> String {
    format!("{value:.*}", [0.01, 0.1, 1.0, 10.0, 100.0].iter().filter(|&&limit| value > 0.0 && value < limit).count())
}

#[test]
fn a_duration_takes_the_unit_that_suits_it() {
    assert_eq!([12.5, 0.0012, 345e-6, 5e-8].map(duration), ["12.5 s", "1.20 ms", "345 us", "50.0 ns"]);
}
