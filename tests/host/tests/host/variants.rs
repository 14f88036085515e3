//! Users' bodies, as named variants and for some devices.

use tilekiln::{Device, Result, Tensor, f16, with_variant};
use tilekiln_host_tests::bodies;

use crate::{bundle_of, open};

on_each_device!(in_place printing workspaces);

/// For each device: the value of `mark` by default, as `two`, and as `pairs` on an even length.
const MARKS: [(&str, [i32; 3]); 5] =
    [("cpu", [1, 2, 6]), ("reference", [1, 2, 6]), ("wgpu", [3, 2, 6]), ("cuda", [1, 5, 6]), ("cuda:sm_75", [4, 5, 6])];

#[test]
fn a_body_stands_in_alone_and_where_its_kernel_is_inlined() -> Result<()> {
    for (name, [default, two, pairs]) in MARKS {
        let Some(device) = open(name) else { continue };
        let cases =
            [("", 2, default), ("unknown", 2, default), ("two", 3, two), ("pairs", 6, pairs), ("pairs", 3, default)];
        for (variant, length, expect) in cases {
            let (x, mut y) =
                (Tensor::from_slice(&device, [length], &vec![1; length])?, Tensor::zeros(&device, [length])?);
            with_variant(variant, || bodies::mark(&mut y))?;
            assert_eq!(y.to_vec()?, vec![expect; length], "{name}, {variant}");
            with_variant(variant, || bodies::block(&x, 10, &mut y))?;
            assert_eq!(y.to_vec()?, vec![10 + expect; length], "{name}, {variant}");
        }
    }
    Ok(())
}

#[test]
fn a_whole_block_has_another_body_and_a_plan_keeps_it() -> Result<()> {
    for (name, [mark, ..]) in MARKS {
        let Some(device) = open(name) else { continue };
        let (x, mut y) = (Tensor::from_slice(&device, [2], &[1, 2])?, Tensor::<i32>::zeros(&device, [2])?);
        let mut plan = device.record(|| with_variant("twice", || bodies::block(&x, 10, &mut y)))?;
        with_variant("two", || plan.run())?;
        assert_eq!(y.to_vec()?, [100 + 11 * mark, 200 + 11 * mark], "{name}");
        assert!(plan.launches()[0].body.starts_with("block_twice"), "{name}");
        bodies::block(&x, 10, &mut y)?;
        assert_eq!(y.to_vec()?, [10 + mark, 20 + mark], "{name}");
    }
    Ok(())
}

/// Trying each configuration of a kernel that works in place leaves its data alone: on a copy, preloaded, or recorded.
fn in_place(device: &Device) -> Result<()> {
    let (mut x, mut revisions) = (Tensor::from_slice(device, [1], &[1.0f32])?, Vec::new());
    for variant in ["", "narrow"] {
        with_variant(variant, || {
            let mut copy = x.to(device)?;
            let mut plan = device.record(|| bodies::double(&mut copy))?;
            (0..3).try_for_each(|_| plan.run())?;
            assert_eq!(copy.to_vec()?, [8.0]);
            let explained = tilekiln::explain(|| device.preload(|| bodies::double(&mut x)))?;
            revisions.push(explained[0].launch.revision);
            device.record(|| bodies::double(&mut x))
        })?;
    }
    assert_ne!(revisions[0], revisions[1]);
    bodies::double(&mut x)?;
    assert_eq!(x.to_vec()?, [2.0]);

    // A body serves each type that its kernel lists, whatever it lists itself.
    let mut half = Tensor::from_slice(device, [1], &[f16::ONE])?;
    with_variant("narrow", || bodies::double(&mut half))?;
    assert_eq!((half.to_vec()?, device.last_launch().unwrap().body), (vec![f16::from_f32(2.0)], "double_narrowly"));
    Ok(())
}

fn printing(device: &Device) -> Result<()> {
    let mut x = Tensor::from_slice(device, [2], &[7, 8])?;
    let mut launch = |variant| with_variant(variant, || bodies::quiet(&mut x));
    let (launched, printed) =
        tilekiln::__private::printed_by(|| ["two", "", "one"].into_iter().try_for_each(&mut launch));
    assert_eq!(printed, "body 2 sees 7\nbody 1 sees 8\n");
    launched
}

/// A cube of 2^15 is more than a process can address. On wgpu a guard refuses that, but one of 800 passes the guard and
/// fails the adapter's limit. The interpreter has no artifacts to choose from.
fn workspaces(device: &Device) -> Result<()> {
    if device.name() == "reference" {
        return Ok(());
    }
    let huge = if device.name() == "wgpu" { 800 } else { 1 << 15 };
    for (length, value) in [(4, 8), (huge, 7), (5, 8)] {
        let mut y = Tensor::<i32>::zeros(device, [length])?;
        let explained = with_variant("greedy", || tilekiln::explain(|| bodies::seven(&mut y)))?;
        assert!(y.to_vec()? == vec![value; length]);
        let reasons = explained[0].to_string();
        assert_eq!(
            reasons.contains(&format!("needs a workspace of {} bytes", 4 * length.pow(3))),
            value == 7,
            "{reasons}"
        );

        y.write(&vec![0; length])?;
        let mut plan = with_variant("greedy", || device.record(|| bodies::seven(&mut y)))?;
        plan.run()?;
        assert!(y.to_vec()? == vec![value; length]);
        assert_eq!(plan.launches(), [explained[0].launch]);
    }
    Ok(())
}

#[test]
fn the_matrix_is_listed_from_what_was_built() -> Result<()> {
    let bundle = bundle_of("mark");
    let rows = bundle.matrix(None);
    let lines: Vec<_> = rows.iter().map(ToString::to_string).collect();
    for artifact in ["cuda:sm_80/five/any", "cuda:sm_75/fill/any", "wgpu:core/pairs/any", "wgpu:core/any"] {
        assert!(lines.contains(&format!("bodies::mark {artifact} is available")), "{lines:#?}");
    }
    assert!(!lines.iter().any(|line| line.contains(" cpu:") && line.contains("five")), "{lines:#?}");

    let device = Device::cpu()?;
    bodies::mark(&mut Tensor::<i32>::zeros(&device, [1])?)?;
    let launch = device.last_launch().unwrap();
    let ran: Vec<_> = rows.iter().filter(|row| row.artifact.unwrap().origin.revision == launch.revision).collect();
    assert_eq!(ran.iter().map(|row| &row.name).collect::<Vec<_>>(), [&launch.artifact()]);
    Ok(())
}
