//! Times each form on the best device. The arguments are numbers of keys.

use std::error::Error;
use std::io::{Write, stdout};
use std::time::{Duration, Instant};

use long_context::{Context, DEPTH, Form, error, kernels};
use tilekiln::{Device, Plan, Tensor};

const FORMS: [Form; 5] = [Form::Tiles(4096), Form::Whole, Form::Fused(1), Form::Fused(8), Form::Fused(64)];
/// How long each form is timed for.
const BUDGET: Duration = Duration::from_millis(200);

fn main() -> Result<(), Box<dyn Error>> {
    let parse =
        |text: String| text.parse().ok().filter(|&keys| keys > 0).ok_or(format!("`{text}` is no number of keys"));
    let mut lengths: Vec<usize> = std::env::args().skip(1).map(parse).collect::<Result<_, _>>()?;
    if lengths.is_empty() {
        lengths = vec![131_072, 524_288];
    }
    let device = Device::best()?;
    writeln!(stdout(), "device: {device}")?;
    for keys in lengths {
        let context = Context::new(&device, keys)?;
        let rate = |seconds: f64| (2 * keys * DEPTH * size_of::<f32>()) as f64 / seconds / 1e9;
        writeln!(
            stdout(),
            "\n{:<20}{:>9}{:>10}{:>8}{:>12}",
            format!("{keys} keys"),
            "launches",
            "ms",
            "GB/s",
            "difference"
        )?;
        let mut first = None;
        for form in FORMS {
            let (mut plan, o) = context.record(form)?;
            let (seconds, output) = (best_time(&device, &mut plan)?, o.to_vec()?);
            let (launches, difference) = (plan.launches().len(), error(&output, first.get_or_insert(output.clone())));
            writeln!(
                stdout(),
                "{form:<20}{launches:>9}{:>10.2}{:>8.1}{difference:>12.0e}",
                seconds * 1e3,
                rate(seconds)
            )?;
        }
        let (k, v, mut total) =
            (context.k.view().flatten()?, context.v.view().flatten()?, Tensor::zeros(&device, [1])?);
        let seconds = best_time(&device, &mut device.record(|| kernels::read(&k, &v, &mut total))?)?;
        writeln!(stdout(), "{:<20}{:>9}{:>10.2}{:>8.1}", "reading alone", 1, seconds * 1e3, rate(seconds))?;
    }
    Ok(())
}

fn best_time(device: &Device, plan: &mut Plan) -> tilekiln::Result<f64> {
    let (began, mut best) = (Instant::now(), Duration::MAX);
    while best == Duration::MAX || began.elapsed() < BUDGET {
        let start = Instant::now();
        plan.run()?;
        device.sync()?;
        best = best.min(start.elapsed());
    }
    Ok(best.as_secs_f64())
}
