//! `println!`, against Rust's own formatting.

use tilekiln::__private::printed_by;
use tilekiln::f16;

use crate::Outcome;
use crate::kernels::printing as kernels;
use crate::lanes::Run;

cases! {
    each_live_lane_prints_once,
    a_full_buffer_cuts_whole_lines,
    styles_are_rusts,
    a_plan_prints_at_each_run,
}

/// The lines of a launch of `trace`, and those that it should have. Both are sorted.
fn traced(run: &Run, shape: [usize; 2]) -> Outcome<[Vec<String>; 2]> {
    let (x, mut y) = (run.input_in::<i32>(shape, -99.0, 99.0)?, run.output::<i32>(shape)?);
    let (launched, text) = printed_by(|| kernels::trace(&x.view(), &mut y.view_mut()));
    launched?;
    y.expect_exactly(|at: [usize; 2]| 2 * x.get(at))?;
    let mut expected = vec![format!("{} by {}", shape[0], shape[1])];
    for r in 0..shape[0] {
        let sum: i32 = (0..shape[1]).map(|c| x.get([r, c])).sum();
        expected.extend((0..shape[1]).map(|c| format!("x[{r}, {c}] = {} of {sum}", x.get([r, c]))));
    }
    let mut both = [text.lines().map(str::to_owned).collect(), expected];
    both.iter_mut().for_each(|lines| lines.sort());
    Ok(both)
}

fn each_live_lane_prints_once(run: &Run) -> Outcome {
    [[0, 3], [2, 0], [1, 1], [37, 5], [2, 131]].into_iter().try_for_each(|shape| {
        let [found, expected] = traced(run, shape)?;
        if found == expected { Ok(()) } else { Err(format!("printed {found:?}, not {expected:?}").into()) }
    })
}

fn a_full_buffer_cuts_whole_lines(run: &Run) -> Outcome {
    let [found, expected] = traced(run, [1, 6600])?;
    let strange: Vec<&String> = found.iter().filter(|line| expected.binary_search(line).is_err()).collect();
    match strange[..] {
        [notice] if notice.contains("is full") && found.len() > 6000 => Ok(()),
        _ => Err(format!("printed {} lines, with {strange:?} among them", found.len()).into()),
    }
}

fn a_plan_prints_at_each_run(run: &Run) -> Outcome {
    let (x, mut y) = (run.array([1, 1], &[7])?, run.output::<i32>([1, 1])?);
    let (ran, text) = printed_by(|| {
        let mut plan = run.device.record(|| kernels::trace(&x.view(), &mut y.view_mut()))?;
        plan.run().and(plan.run())
    });
    ran?;
    if text == "1 by 1\nx[0, 0] = 7 of 7\n".repeat(2) { Ok(()) } else { Err(format!("printed {text:?}").into()) }
}

fn styles_are_rusts(run: &Run) -> Outcome {
    [(-12.5f32, -3), (3.0, 4), (1024.0, 5)].into_iter().try_for_each(|(x, n)| {
        let (half, wide) = (f16::from_f32(x), i64::from(n) << 33);
        let mut expected = vec![
            format!("{x} {x:?} {x:+9.2}|{x:<8.1e}|{x:*^9}|{x:08.1} {half} {{built}} {} {:?}", n > 2, (n, 7)),
            format!("{n:#06x} {n:b} {wide} {:>5X} {n:+}", n as i8),
        ];
        expected.extend((0..n).step_by(2).map(|left| format!("even {left}")));
        let (launched, text) = printed_by(|| kernels::styles(&run.list(&[x]).expect("one element fits").view(), n));
        match launched {
            Err(error) if n < 5 || !error.to_string().contains("too many") => Err(error.into()),
            Ok(()) if n >= 5 => Err("the assertion held".into()),
            _ if text.lines().eq(&expected) => Ok(()),
            _ => Err(format!("printed {text:?}, not {expected:?}").into()),
        }
    })
}
