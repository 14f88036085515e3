//! Runs aarch64 code under qemu. This does the runtime's part of a launch, and `driver.c` makes the calls.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tilekiln_bundle::{Artifact, Code, Guard, Word};
use tilekiln_generator::Random;
use tilekiln_ir::interpreter::Sample;
use tilekiln_ir::{Size, TensorId};

use crate::check::output;
use crate::views::Placement;

pub const COMPILER: &str = "aarch64-linux-gnu-gcc";
const QEMU: &str = "qemu-aarch64";

pub struct Emulator {
    folder: PathBuf,
    /// The folder that holds `lib/ld-linux-aarch64.so.1`.
    root: PathBuf,
}

impl Emulator {
    /// Builds the driver in `folder`.
    pub fn start(folder: &Path) -> Result<Emulator, String> {
        let lacking = |error| format!("{error} (Debian: qemu-user, gcc-aarch64-linux-gnu, libc6-dev-arm64-cross)");
        output(Command::new(QEMU).arg("--version")).map_err(lacking)?;
        fs::write(folder.join("driver.c"), include_str!("driver.c")).map_err(|error| error.to_string())?;
        let flags = ["driver.c", "-o", "driver", "-Wall", "-Werror", "-Wl,--no-as-needed", "-lm", "-ldl"];
        output(Command::new(COMPILER).current_dir(folder).args(flags)).map_err(lacking)?;
        let loader = output(Command::new(COMPILER).arg("-print-file-name=ld-linux-aarch64.so.1"))?;
        let loader = PathBuf::from(String::from_utf8_lossy(&loader).trim());
        let root = loader.ancestors().nth(2).ok_or_else(|| lacking(format!("{COMPILER} has no dynamic loader")))?;
        Ok(Emulator { folder: folder.to_owned(), root: root.to_owned() })
    }

    /// Launches the first artifact whose guards hold, and leaves its results in `blocks`. Gives its status.
    pub fn launch(
        &self,
        library: &Path,
        artifacts: &[Artifact],
        sample: &Sample,
        placements: &[Placement],
        blocks: &mut [Vec<u8>],
    ) -> Result<u64, String> {
        let mut launches = artifacts.iter().map(|artifact| Launch { artifact, sample, placements });
        let launch = launches.find(Launch::is_admitted).ok_or("no artifact takes these arguments")?;
        let path = self.folder.join("launch");
        let input = fs::write(&path, launch.encode(blocks))
            .and_then(|()| File::open(&path))
            .map_err(|error| error.to_string())?;
        let mut command = Command::new(QEMU);
        command.arg("-L").arg(&self.root).args(["-U", "LD_LIBRARY_PATH"]).arg(self.folder.join("driver")).arg(library);
        let bytes = output(command.current_dir(&self.folder).stdin(input))?;
        let (status, mut rest) = bytes.split_first_chunk().ok_or("the driver gave no status")?;
        for block in blocks {
            *block = rest.split_off(..block.len()).ok_or("the driver's output is cut short")?.to_vec();
        }
        Ok(u64::from_le_bytes(*status))
    }
}

struct Launch<'a> {
    artifact: &'a Artifact,
    sample: &'a Sample,
    placements: &'a [Placement],
}

impl Launch<'_> {
    fn size(&self, size: &Size) -> i64 {
        size.eval(&self.sample.dims).expect("the dimensions suit the kernel")
    }

    fn temp(&self, id: TensorId) -> Option<usize> {
        self.artifact.temps.iter().position(|temp| temp.id == id)
    }

    fn temp_shape(&self, number: usize) -> Vec<usize> {
        self.artifact.temps[number].shape.iter().map(|size| self.size(size).max(0) as usize).collect()
    }

    fn stride(&self, id: TensorId, axis: u8) -> usize {
        let axis = usize::from(axis);
        let (extent, stride) = match self.temp(id).map(|number| self.temp_shape(number)) {
            Some(shape) => (shape[axis], shape[axis + 1..].iter().product()),
            None => {
                let placement = &self.placements[id.as_u32() as usize];
                (placement.shape[axis], placement.strides()[axis])
            }
        };
        if extent <= 1 { 1 } else { stride }
    }

    fn is_admitted(&self) -> bool {
        self.artifact.guards.iter().all(|guard| match guard {
            Guard::AtMost(size, most) => self.size(size) <= *most,
            Guard::MultipleOf(size, factor) => self.size(size) % factor == 0,
            Guard::UnitStride(id, axis) => self.stride(*id, *axis) == 1,
            // The driver aligns the end of a block, and not its start.
            Guard::Aligned(..) => false,
            Guard::Near(_) | Guard::Feature(_) => true,
        })
    }

    /// The driver's input.
    fn encode(&self, blocks: &[Vec<u8>]) -> Vec<u8> {
        fn put(bytes: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
            bytes.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
        }
        let Code::Cpu(grids) = &self.artifact.code else { panic!("an aarch64 artifact holds CPU code") };
        let temps = self.artifact.temps.iter().enumerate().map(|(number, temp)| {
            let length = self.temp_shape(number).iter().product::<usize>() * temp.dtype.bytes() as usize;
            vec![if temp.zeroed { 0 } else { 0xfd }; length]
        });
        let all: Vec<Vec<u8>> = blocks.iter().cloned().chain(temps).collect();
        let mut bytes = Vec::new();
        put(&mut bytes, [all.len() as u64]);
        for block in all {
            put(&mut bytes, [block.len() as u64]);
            bytes.extend(block);
        }
        let grids: Vec<_> =
            grids.iter().filter(|grid| grid.cuts.iter().all(|cut| self.size(&cut.length) > 0)).collect();
        put(&mut bytes, [grids.len() as u64]);
        let mut random = Random::new(bytes.len() as u64);
        for grid in grids {
            // The runtime may shorten a span to any multiple of its step.
            let span = |cut: &tilekiln_bundle::Cut| {
                u64::from(cut.capacity.min(cut.step.saturating_mul(random.pick(&[1, 2, 3, u32::MAX]))))
            };
            let spans: Vec<u64> = grid.cuts.iter().map(span).collect();
            let tasks = grid.cuts.iter().zip(&spans).map(|(cut, &span)| (self.size(&cut.length) as u64).div_ceil(span));
            put(&mut bytes, [grid.symbol.len() as u64]);
            bytes.extend(grid.symbol.bytes());
            put(&mut bytes, [grid.scratch.into(), tasks.product(), grid.words.len() as u64]);
            put(&mut bytes, grid.words.iter().flat_map(|word| self.word(word, &spans)));
        }
        bytes
    }

    /// A word as a block and a value.
    fn word(&self, word: &Word, spans: &[u64]) -> [u64; 2] {
        match *word {
            Word::Address(id) => match self.temp(id) {
                Some(number) => [(1 + self.placements.len() + number) as u64, 0],
                None => {
                    let placement = &self.placements[id.as_u32() as usize];
                    [1 + u64::from(id.as_u32()), placement.offset() as u64 * u64::from(placement.dtype.bytes())]
                }
            },
            Word::Stride(id, axis) => [0, self.stride(id, axis) as u64],
            Word::Size(ref size) => [0, self.size(size) as u64],
            Word::Scalar(id) => [0, self.sample.scalars[id.as_u32() as usize].bits],
            Word::Span(cut) => [0, spans[usize::from(cut)]],
            Word::Streaming(_) => [0, 0],
            _ => panic!("CPU code cannot take {word:?}"),
        }
    }
}
