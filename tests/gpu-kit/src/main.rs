//! The GPU kit's timer. It does the items on its command line in order, and prints a line of JSON for each. It stops
//! at the first that fails, because a CUDA fault spoils the process.

mod choices;
mod driver;
#[rustfmt::skip]
#[path = "../../../examples/quickstart/src/kernels.rs"]
mod kernels;
mod measure;
mod model;
mod tiled;
mod truth;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::process::ExitCode;

use serde_json::{Value, json};
use tilekiln::{Device, Tensor, bf16, f16};

use choices::Timed;
use driver::Stream;
use measure::Prepared;
use truth::Problem;

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: gpu-timer SECONDS ITEM...
  tiles                          list the tile choices
  open/DEVICE                    open a device and describe it
  copy/BYTES                     time a copy on the device
  launch/COUNT                   time launches on the host, COUNT to a round
  llm/FORMAT/SIZE                check and time a language model, `tiny` or `135m`
  KERNEL/TYPE/SIZES/RUNG/TILE    check and time a kernel, as in matmul/f16/512x512x512/sm_80/default";

/// What one item leaves for the next.
struct Timer {
    seconds: f64,
    streams: BTreeMap<String, Stream>,
    /// The latest problem, by its kernel, type and sizes.
    prepared: Option<(String, Prepared)>,
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let Some(seconds) = arguments.next().and_then(|seconds| seconds.parse().ok()) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let mut timer = Timer { seconds, streams: BTreeMap::new(), prepared: None };
    for item in arguments {
        match timer.run(&item) {
            Ok(result) => println!("{}", json!({ "item": item, "result": result })),
            Err(error) => {
                println!("{}", json!({ "item": item, "failure": error.to_string() }));
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}

impl Timer {
    fn run(&mut self, item: &str) -> Fallible<Value> {
        match item.split('/').collect::<Vec<_>>()[..] {
            ["tiles"] => Ok(json!({ "f32": tiles::<f32>(), "f16": tiles::<f16>(), "bf16": tiles::<bf16>() })),
            ["open", name] => {
                let device = Device::by_name(name)?;
                // A sanitizer that does not support the card says so only at an allocation.
                Tensor::<f32>::zeros(&device, [1])?.to_vec()?;
                Ok(json!({ "device": device.to_string() }))
            }
            ["copy", bytes] => measure::copy(stream(&mut self.streams, "cuda")?, size(bytes)?, self.seconds),
            ["launch", count] => measure::launch(stream(&mut self.streams, "cuda")?, size(count)?),
            ["llm", format, size] => model::measure(&Device::by_name("cuda")?, format.parse()?, size),
            [kernel, "f32", sizes, rung, tile] => self.kernel::<f32>(kernel, sizes, rung, tile),
            [kernel, "f16", sizes, rung, tile] => self.kernel::<f16>(kernel, sizes, rung, tile),
            [kernel, "bf16", sizes, rung, tile] => self.kernel::<bf16>(kernel, sizes, rung, tile),
            _ => Err(format!("`{item}` is not an item\n{USAGE}").into()),
        }
    }

    fn kernel<T: Timed>(&mut self, kernel: &str, sizes: &str, rung: &str, tile: &str) -> Fallible<Value> {
        let stream = stream(&mut self.streams, &format!("cuda:{rung}"))?;
        let problem = Problem::new(kernel, &sizes.split('x').map(size).collect::<Fallible<Vec<_>>>()?)
            .ok_or_else(|| format!("no kernel `{kernel}` takes the sizes {sizes}"))?;
        let key = format!("{kernel}/{}/{sizes}", T::DTYPE);
        self.prepared.take_if(|(own, _)| *own != key);
        let (_, prepared) = self.prepared.get_or_insert_with(|| (key, Prepared::new::<T>(problem)));
        measure::kernel::<T>(stream, kernel, tile, prepared, self.seconds)
    }
}

fn stream<'a>(streams: &'a mut BTreeMap<String, Stream>, name: &str) -> Fallible<&'a Stream> {
    Ok(match streams.entry(name.to_owned()) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(Stream::open(name)?),
    })
}

fn size(text: &str) -> Fallible<usize> {
    let size = text.parse::<u32>().ok().filter(|&size| size > 0);
    Ok(size.ok_or_else(|| format!("`{text}` is not a size from 1 to {}", u32::MAX))? as usize)
}

fn tiles<T: Timed>() -> Vec<(&'static str, &'static str)> {
    T::choices().into_iter().map(|(kernel, tile, _)| (kernel, tile)).collect()
}
