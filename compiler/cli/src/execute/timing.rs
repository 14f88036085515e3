//! Times launches by the host's clock, in batches that each end with a wait for the device.

use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use tilekiln::Device;

/// A batch grows to this many seconds, beside which the clock and the wait cost little.
const BATCH: f64 = 0.002;

/// A device, as the reader of a timing should know it.
#[derive(Clone, Serialize)]
pub struct Timed {
    pub device: String,
    /// Whether the processor is only playing its part.
    pub software: bool,
}

impl Timed {
    pub fn of(device: &Device) -> Timed {
        let described = device.to_string();
        // The simulated driver's only tell is its card's name.
        let is_played = described.contains("(Simulated ") || device.name().starts_with("reference");
        Timed { software: is_played || tilekiln::__private::is_software(device), device: described }
    }

    /// The first lines of a report.
    pub fn heading(&self) -> String {
        let mut heading = format!("On {}\n", self.device);
        if self.software {
            heading += "This device is software or simulated: its times say nothing of any GPU.\n";
        }
        if cfg!(debug_assertions) {
            heading += "This is a debug build of the command, which adds to the cost of each launch.\n";
        }
        heading
    }
}

/// The seconds that one launch takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Times {
    pub best: f64,
    pub median: f64,
}

/// Repeats `launch` for about so many seconds, and at least once. The caller has warmed it up.
pub fn time(device: &Device, seconds: f64, mut launch: impl FnMut() -> tilekiln::Result<()>) -> Result<Times> {
    device.sync()?;
    in_batches(seconds, |launches| {
        let start = Instant::now();
        super::quietly(|| (0..launches).try_for_each(|_| launch()))?;
        device.sync()?;
        Ok(start.elapsed().as_secs_f64())
    })
}

/// `batch` makes some launches, and says how long they took.
fn in_batches(seconds: f64, mut batch: impl FnMut(u32) -> Result<f64>) -> Result<Times> {
    let (mut launches, mut spent, mut best, mut times) = (1, 0.0, f64::INFINITY, Vec::new());
    loop {
        let took = batch(launches)?;
        let each = took / f64::from(launches);
        (spent, best) = (spent + took, best.min(each));
        // One disturbed batch must not end the growth.
        let is_short = best * f64::from(launches) < BATCH.min(seconds / 4.0) && launches < 1 << 20;
        times.extend((!is_short || spent >= seconds).then_some(each));
        if spent >= seconds {
            times.sort_by(f64::total_cmp);
            return Ok(Times { best, median: times[times.len() / 2] });
        }
        launches *= if is_short { 2 } else { 1 };
    }
}

#[test]
fn batches_hide_the_wait_and_keep_to_the_time() {
    use crate::output::duration;

    let (mut spent, mut batches) = (0.0, 0);
    let times = in_batches(0.1, |launches| {
        batches += 1;
        // Each launch takes 1 us and the wait 50, and every fifth batch is disturbed.
        let took = f64::from(launches) * 1e-6 + 50e-6 + if batches % 5 == 1 { 0.003 } else { 0.0 };
        spent += took;
        Ok(took)
    });
    let Times { best, median } = times.unwrap();
    assert_eq!([best, median].map(duration), ["1.02 us", "1.02 us"]);
    assert!((0.1..0.106).contains(&spent), "{spent}");
    assert_eq!(in_batches(0.1, |launches| Ok(f64::from(launches) * 7.0)).unwrap(), Times { best: 7.0, median: 7.0 });
}
