//! A model's safetensors files, from which rows are brought to a device as f32.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Pod;
use memmap2::Mmap;
use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use tilekiln::{Device, Element, Tensor};

use crate::config::read_json;
use crate::kernels::rows::widen;

/// The weights' one file, and the list of their files if there are several.
pub const WHOLE: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";

/// Where the positions of one of a checkpoint's axes go on the device: in runs, with zeros between and after them.
#[derive(Clone, Copy)]
pub struct Spread {
    pub runs: usize,
    pub length: usize,
    /// From the start of one run to that of the next.
    pub stride: usize,
}

impl Spread {
    /// One run, filled up to whole blocks.
    pub fn blocks(length: usize) -> Spread {
        Spread { runs: 1, length, stride: length.next_multiple_of(32) }
    }

    pub fn stored(self) -> usize {
        self.runs * self.length
    }

    pub fn padded(self) -> usize {
        self.runs * self.stride
    }

    fn source(self, position: usize) -> Option<usize> {
        (position % self.stride < self.length).then(|| position / self.stride * self.length + position % self.stride)
    }
}

pub struct Checkpoint {
    files: Vec<Mmap>,
    /// For each name: its file, where that file's data starts, and its entry there.
    tensors: HashMap<String, (usize, usize, TensorInfo)>,
}

/// One of a checkpoint's tensors.
pub struct Stored<'a> {
    dtype: Dtype,
    bytes: &'a [u8],
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Checkpoint> {
        let sharded = !folder.join(WHOLE).exists() && folder.join(INDEX).exists();
        let names = if sharded { shards(&folder.join(INDEX))? } else { [WHOLE.to_owned()].into() };
        let (mut files, mut tensors) = (Vec::new(), HashMap::new());
        for path in names.iter().map(|name| folder.join(name)) {
            // SAFETY: nothing here writes the file, and a model's files are not changed while it loads.
            let file = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
            let file = file.with_context(|| format!("cannot read {}", path.display()))?;
            let (header, metadata) = SafeTensors::read_metadata(&file).map_err(|error| {
                use SafeTensorError::*;
                let short = matches!(error, HeaderTooSmall | InvalidHeaderLength | MetadataIncompleteBuffer);
                let fault = if short { "is truncated, or has the wrong length" } else { "is not a safetensors file" };
                anyhow::anyhow!(
                    "{} {fault} ({} bytes; {error}): delete it, and fetch it again",
                    path.display(),
                    file.len()
                )
            })?;
            let place = |(name, info): (String, &TensorInfo)| (name, (files.len(), 8 + header, info.clone()));
            tensors.extend(metadata.tensors().into_iter().map(place));
            files.push(file);
        }
        Ok(Checkpoint { files, tensors })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// The tensor of a name, which must have this shape.
    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Stored<'_>> {
        let (file, start, info) = self.tensors.get(name).with_context(|| format!("the weights lack `{name}`"))?;
        ensure!(info.shape == shape, "`{name}` has shape {:?}, but config.json asks for {shape:?}", info.shape);
        let dtype = info.dtype;
        ensure!(
            [Dtype::F32, Dtype::F16, Dtype::BF16].contains(&dtype),
            "`{name}` is {dtype}, and only F32, F16 and BF16 are supported"
        );
        Ok(Stored { dtype, bytes: &self.files[*file][*start..][info.data_offsets.0..info.data_offsets.1] })
    }
}

impl Stored<'_> {
    /// Some rows of the padded matrix, one after another.
    pub fn upload(&self, device: &Device, spreads: [Spread; 2], rows: Range<usize>) -> Result<Tensor<f32>> {
        if self.dtype == Dtype::F32 {
            return self.copy(device, spreads, rows);
        }
        let bits = self.copy::<u16>(device, spreads, rows)?;
        let mut numbers = Tensor::zeros(device, bits.shape())?;
        widen(&bits, self.dtype == Dtype::BF16, &mut numbers)?;
        Ok(numbers)
    }

    fn copy<T: Pod + Element>(
        &self,
        device: &Device,
        [down, across]: [Spread; 2],
        rows: Range<usize>,
    ) -> Result<Tensor<T>> {
        let mut elements = vec![T::zeroed(); rows.len() * across.padded()];
        let run = across.length * size_of::<T>();
        for (row, target) in rows.zip(elements.chunks_mut(across.padded())) {
            let Some(row) = down.source(row) else { continue };
            let sources = self.bytes[row * across.runs * run..].chunks(run);
            for (target, source) in target.chunks_mut(across.stride).zip(sources) {
                bytemuck::cast_slice_mut(&mut target[..across.length]).copy_from_slice(source);
            }
        }
        Ok(Tensor::from_slice(device, [elements.len()], &elements)?)
    }
}

/// The names of the files that an index lists.
pub fn shards(index: &Path) -> Result<BTreeSet<String>> {
    let json = read_json(index)?;
    let map = json["weight_map"].as_object().with_context(|| format!("{} lacks `weight_map`", index.display()))?;
    let name = |file: &serde_json::Value| match file.as_str() {
        Some(name) if Path::new(name).file_name() == Some(name.as_ref()) => Ok(name.to_owned()),
        _ => bail!("{} lists {file}, which is not a file's name", index.display()),
    };
    map.values().map(name).collect()
}
