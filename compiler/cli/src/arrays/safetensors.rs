//! .safetensors files. Only the tensors that are asked for are read, so a file may be a whole model.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result, ensure};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};
use tilekiln_ir::DType;

use super::{Array, room};

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

const TYPES: [(DType, Dtype); 15] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::U8, Dtype::U8),
    (DType::I16, Dtype::I16),
    (DType::U16, Dtype::U16),
    (DType::I32, Dtype::I32),
    (DType::U32, Dtype::U32),
    (DType::I64, Dtype::I64),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
];

/// A file whose header agrees with its length.
pub struct Reader<R> {
    file: R,
    header: Metadata,
    /// Where the data starts.
    start: u64,
}

impl<R: Read + Seek> Reader<R> {
    pub fn new(mut file: R) -> Result<Reader<R>> {
        let (size, mut length) = (file.seek(SeekFrom::End(0))?, [0; 8]);
        ensure!(size >= 8, "it has {size} bytes, which is too few for a .safetensors file");
        file.rewind()?;
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        ensure!(length <= LONGEST_HEADER, "it is not a .safetensors file: it does not start as one");
        ensure!(length <= size - 8, "it is truncated, within its header");
        let mut text = vec![0; length as usize];
        file.read_exact(&mut text)?;
        let header: Metadata = serde_json::from_slice(&text).context("its header is damaged")?;
        let (needed, found) = (header.data_len() as u64, size - 8 - length);
        ensure!(found >= needed, "it is truncated: its tensors take {needed} bytes, but it has {found}");
        ensure!(found == needed, "it has {} bytes after its last tensor", found - needed);
        Ok(Reader { file, header, start: 8 + length })
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.header.tensors().into_keys().collect();
        names.sort();
        names
    }

    /// Some of the names, for a message.
    pub fn summary(&self) -> String {
        match &self.names()[..] {
            [] => "no tensors".into(),
            names if names.len() > 8 => format!("{} and {} more", names[..6].join(", "), names.len() - 6),
            names => names.join(", "),
        }
    }

    pub fn read(&mut self, name: &str) -> Result<Array> {
        let info = self.header.info(name);
        let info = info.with_context(|| format!("it has no tensor `{name}`: it has {}", self.summary()))?;
        let known = TYPES.iter().find(|known| known.1 == info.dtype);
        let (dtype, _) = known.with_context(|| format!("`{name}` holds {}, which no kernel takes", info.dtype))?;
        let (first, end) = info.data_offsets;
        let mut bytes = room(end - first)?;
        bytes.resize(end - first, 0);
        self.file.seek(SeekFrom::Start(self.start + first as u64))?;
        self.file.read_exact(&mut bytes)?;
        Ok(Array { dtype: *dtype, shape: info.shape.clone(), bytes })
    }
}

pub fn write(arrays: &[(String, Array)]) -> Result<Vec<u8>> {
    let views = arrays.iter().map(|(name, array)| {
        let (_, dtype) = TYPES.iter().find(|known| known.0 == array.dtype).expect("each type is listed");
        Ok((name, TensorView::new(*dtype, array.shape.clone(), &array.bytes)?))
    });
    Ok(safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None)?)
}
