//! Launches that the GPU of `Device::best()` cannot run.

use tilekiln::__private::{Arg, Counters, printed_by};
use tilekiln::{Device, ErrorKind, Tensor};
use tilekiln_bundle::{Arch, Artifact, Code, Word};
use tilekiln_ir::{DType, Log, Piece, Size};

use crate::allocation;
use crate::cuda::{ADD, posing, ptx, sum};
use crate::fixture::*;
use crate::gpus::{SUM, double, kernel};
use crate::process::with_environment;
use crate::spans::listen;

const TOO_NEW: &str = "no artifact can run this launch: sm_75/main is PTX 8.5, but the driver reads up to 8.4";

/// `y += x + z`, which a driver of CUDA 12.4 cannot take.
fn stranded() -> Built {
    let cpu = artifact(BASE, "main", Code::Cpu(SUM.map(|(from, to)| add_grid(from, to)).into()));
    kernel(vec![ptx(Arch::Sm75, "main", (8, 5), 0, ADD), cpu])
}

#[test]
fn the_cpu_runs_it_on_copies_and_that_is_logged_once() {
    posing("CAPABILITY=7.5 DRIVER=12.4", || {
        let (heard, device, stranded) = (listen(), Device::best().unwrap(), stranded());
        check_views(&device, stranded);
        let warnings: Vec<_> = heard().into_iter().filter(|line| line.starts_with("WARN")).collect();
        let message = format!("kernel `k` runs on the CPU, with copies, because on cuda {TOO_NEW}");
        assert_eq!(warnings, [format!(r#"WARN message={message} kernel="k" device="cuda""#)]);

        let explained = tilekiln::explain(|| double(&device, stranded, &[1]).map(drop)).unwrap();
        assert_eq!(explained[0].launch.artifact(), format!("{BASE}/main"));
        assert_eq!(explained[0].passed_over[0], ("cuda".into(), format!("refused it: {TOO_NEW}")));
        fails(double(&device, stranded, &[-1]), "kernel `k`: src/k.rs:7:9: negative");
        assert_eq!(double(&device, stranded, &[]).unwrap(), []);

        let nowhere = double(&device, kernel(vec![ptx(Arch::Sm75, "main", (8, 5), 0, ADD)]), &[1]).unwrap_err();
        assert!(nowhere.to_string().starts_with(&format!("kernel `k`: on cuda, {TOO_NEW}; on the CPU: no artifact")));
    });
}

/// Offset, broadcast and strided views go there and back, and the elements between stay as they were.
fn check_views(device: &Device, kernel: Built) {
    let x = Tensor::from_slice(device, [6], &[1, 2, 3, 4, 5, 6]).unwrap();
    let mut y = Tensor::from_slice(device, [4, 2], &[10; 8]).unwrap();
    let (tail, one) = (x.view().slice(0, 3..).unwrap(), x.view().slice(0, 1..2).unwrap().broadcast([3]).unwrap());
    let mut column = y.view_mut().slice(0, 1..).unwrap().slice(1, 1..).unwrap().flatten().unwrap();
    device.preload(|| kernel.launch(&[Arg::read(&tail), Arg::read(&one), Arg::write(&mut column)])).unwrap();
    (0..2).for_each(|_| kernel.launch(&[Arg::read(&tail), Arg::read(&one), Arg::write(&mut column)]).unwrap());
    assert_eq!(device.last_launch().unwrap().arch, BASE.name());
    assert_eq!(y.to_vec().unwrap(), [10, 10, 10, 22, 10, 24, 10, 26]);
}

#[test]
fn the_lines_before_a_failed_assertion_are_printed() {
    posing("DEVICES=1", || {
        let shape = Log::SHAPE.map(|extent| Size::Const(extent as i64));
        let mut talker = instance(DType::I32, &[("x", &[dim(0)]), ("log", &shape)]);
        talker.interface.tensors[tensor(1)].dtype = DType::U32;
        talker.interface.log = Some(Log { tensor: tensor(1), lines: vec![vec![Piece::Text("so far".into())]] });
        let mut grid = add_grid(0, 1);
        grid.words[3] = Word::Stride(tensor(1), 1);
        let cpu = artifact(BASE, "main", Code::Cpu(vec![grid]));
        talker.artifacts.push(Artifact { assertions: vec!["negative".into()], ..cpu });
        let (device, talker) = (Device::best().unwrap(), Built::new(vec![talker], &[("add", add)]));
        // It copies to the log a count of one word, then the line's number, and then fails.
        let x = Tensor::from_slice(&device, [3], &[1, 0, -1]).unwrap();
        let launch = || talker.launch(&[Arg::read(&x)]);
        for (result, printed) in [printed_by(launch), printed_by(|| device.record(launch)?.run())] {
            fails(result, "kernel `k`: negative");
            assert_eq!((device.name(), &*printed), ("cuda", "so far\n"));
        }
    });
}

#[test]
fn a_device_that_was_named_returns_the_error() {
    let check = |device: Device| {
        let error = double(&device, stranded(), &[1]).unwrap_err();
        assert_eq!((error.to_string(), error.kind()), (format!("kernel `k`: {TOO_NEW}"), ErrorKind::Unsupported));
    };
    posing("CAPABILITY=7.5 DRIVER=12.4", || {
        let (best, named) = (Device::best().unwrap(), Device::by_name("cuda").unwrap());
        assert_eq!(best, named);
        let (x, mut y) = (Tensor::<i32>::zeros(&best, [1]).unwrap(), Tensor::<i32>::zeros(&named, [1]).unwrap());
        fails(
            stranded().launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)]),
            &format!("kernel `k`: {TOO_NEW}"),
        );
        check(named);
    });
    if tilekiln_lanes::wanted() {
        let variables =
            [("TILEKILN_DEVICE", "cuda"), ("TILEKILN_SIM_CAPABILITY", "7.5"), ("TILEKILN_SIM_DRIVER", "12.4")];
        with_environment(&variables, || check(Device::best().unwrap()));
    }
}

#[test]
fn a_plan_goes_to_the_cpu_and_back_between_its_graphs() {
    posing("CAPABILITY=7.5 DRIVER=12.4", || {
        let (device, sum, stranded) = (Device::best().unwrap(), sum(), stranded());
        let [mut a, mut b, mut c, mut d] =
            [1, 0, 0, 0].map(|value| Tensor::from_slice(&device, [1], &[value]).unwrap());
        let record = || {
            sum.launch(&[Arg::read(&a), Arg::read(&a), Arg::write(&mut b)])?;
            stranded.launch(&[Arg::read(&b), Arg::read(&b), Arg::write(&mut c)])?;
            sum.launch(&[Arg::read(&c), Arg::read(&c), Arg::write(&mut d)])
        };
        let mut plan = device.record(record).unwrap();
        assert_eq!(
            plan.launches().iter().map(|launch| launch.arch).collect::<Vec<_>>(),
            ["sm_75", BASE.name(), "sm_75"]
        );
        plan.run().unwrap();
        assert_eq!([&b, &c, &d].map(|tensor| tensor.to_vec().unwrap()[0]), [2, 4, 8]);
        a.write(&[0]).unwrap();
        let before = Counters::read();
        allocation::check(|| plan.run().unwrap());
        assert_eq!((Counters::read(), c.to_vec().unwrap()), (before, vec![48]));
    });
}
