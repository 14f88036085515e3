//! Attention for one token, with the keys and values sharded over MPI ranks: `mpirun -n 4 sharded [KEYS [FILE]]`.
//!
//! Each rank holds only its own keys, and sums them up as a part: (max, sum, output). The first rank gathers the parts,
//! which are 4 KiB each however long the context is, merges them, and writes a line for each head to `FILE`.

use std::error::Error;
use std::io::{Write, stdout};
use std::ops::Range;
use std::process::ExitCode;
use std::time::Instant;

use long_context::{DEPTH, HEADS, SCALE, kernels};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use tilekiln::{Device, Tensor};

fn main() -> ExitCode {
    let Some(universe) = mpi::initialize() else { return ExitCode::FAILURE };
    let world = universe.world();
    if let Err(error) = decode(&world) {
        eprintln!("sharded: rank {}: {error}", world.rank());
        // The other ranks would wait for this one for ever.
        world.abort(1);
    }
    ExitCode::SUCCESS
}

fn decode(world: &SimpleCommunicator) -> Result<(), Box<dyn Error>> {
    let text = std::env::args_os().nth(1).map_or("131072".into(), |text| text.to_string_lossy().into_owned());
    let keys =
        text.parse::<i32>().ok().filter(|&keys| keys > 0).ok_or(format!("`{text}` is no number of keys"))? as usize;
    let (rank, ranks, device) = (world.rank() as usize, world.size() as usize, Device::best()?);
    let own = rank * keys / ranks..(rank + 1) * keys / ranks;
    let q = seeded(&device, 0, 0..HEADS, 12.0)?;
    let (k, v) = (seeded(&device, 1, own.clone(), 1.0)?, seeded(&device, 2, own, 1.0)?);
    let zeros = |shape: &[usize]| Tensor::<f32>::zeros(&device, shape);
    let (mut max, mut sum, mut output) = (zeros(&[1, HEADS])?, zeros(&[1, HEADS])?, zeros(&[1, HEADS, DEPTH])?);

    world.barrier();
    let began = Instant::now();
    kernels::attend_tile(&q, &k, &v, SCALE, &mut max, &mut sum, &mut output)?;
    let (Some(maxes), Some(sums), Some(outputs)) =
        (gather(world, &max)?, gather(world, &sum)?, gather(world, &output)?)
    else {
        return Ok(());
    };
    let mut o = zeros(&[HEADS, DEPTH])?;
    kernels::merge(&maxes, &sums, &outputs, &mut o)?;
    let o = o.to_vec()?;
    writeln!(stdout(), "{keys} keys on {ranks} ranks of {device}: {:.2?}", began.elapsed())?;
    // mpirun can lose the last lines that a rank prints.
    if let Some(path) = std::env::args_os().nth(2) {
        let line = |head: &[f32]| Vec::from_iter(head.iter().map(f32::to_string)).join(" ") + "\n";
        let written = std::fs::write(&path, String::from_iter(o.chunks(DEPTH).map(line)));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}

/// On the first rank, every rank's tensor, stacked along the first axis.
fn gather(world: &SimpleCommunicator, part: &Tensor<f32>) -> tilekiln::Result<Option<Tensor<f32>>> {
    let (root, own, ranks) = (world.process_at_rank(0), part.to_vec()?, world.size() as usize);
    if world.rank() != 0 {
        root.gather_into(&own[..]);
        return Ok(None);
    }
    let mut all = vec![0.0; ranks * own.len()];
    root.gather_into_root(&own[..], &mut all[..]);
    Tensor::from_slice(part.device(), [&[ranks], &part.shape()[1..]].concat(), &all).map(Some)
}

/// Some rows of an endless matrix of numbers within `most` of zero. A row is the same whichever rank makes it.
fn seeded(device: &Device, matrix: u64, rows: Range<usize>, most: f32) -> tilekiln::Result<Tensor<f32>> {
    let mut tensor = Tensor::zeros(device, [rows.len(), DEPTH])?;
    let row = |number: usize| {
        let mut random = fastrand::Rng::with_seed((matrix << 32) + number as u64);
        (0..DEPTH).map(move |_| most * (2.0 * random.f32() - 1.0))
    };
    tensor.write(&Vec::from_iter(rows.flat_map(row)))?;
    Ok(tensor)
}
