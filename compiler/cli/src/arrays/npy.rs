//! NumPy's .npy files: versions 1 to 3, in either byte order, row-major or in Fortran's order.

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{Endianness, NpyHeader, Order};
use tilekiln_ir::DType;

use super::{Array, byte_count};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const LONGEST_HEADER: usize = 10_000;

/// NumPy's letter for a type, which it follows with the bytes. It has no bf16 and no fp8.
fn letter(dtype: DType) -> Option<char> {
    match dtype {
        DType::Bool => Some('b'),
        DType::F16 | DType::F32 | DType::F64 => Some('f'),
        _ if dtype.is_int() => Some(if dtype.is_signed() { 'i' } else { 'u' }),
        _ => None,
    }
}

pub fn holds(dtype: DType) -> bool {
    letter(dtype).is_some()
}

pub fn read(file: &[u8]) -> Result<Array> {
    let (text, data) = split(file)?;
    let header = header(text)?;
    let npyz::DType::Plain(kind) = header.dtype() else { bail!("it holds records, and not numbers") };
    let is_named = |dtype: &DType| {
        letter(*dtype).is_some_and(|letter| kind.type_char().to_str().starts_with(letter))
            && kind.size_field() == u64::from(dtype.bytes())
    };
    let dtype = DType::ALL.into_iter().find(is_named).ok_or_else(|| {
        anyhow!("it holds `{kind}`, but a tensor holds bools, integers or floats; bf16 and fp8 need .safetensors")
    })?;
    let shape: Vec<usize> = header.shape().iter().map(|&extent| extent as usize).collect();
    let (needed, found) = (byte_count(dtype, &shape).unwrap_or(usize::MAX), data.len());
    ensure!(found >= needed, "it is truncated: {dtype}{shape:?} takes {needed} bytes, but it has {found}");
    ensure!(found == needed, "it has {} bytes after its array of {dtype}{shape:?}", found - needed);

    let (mut array, width) = (Array { dtype, shape, bytes: data.to_vec() }, dtype.bytes() as usize);
    if header.order() == Order::Fortran {
        let (strides, mut index, mut to) = (array.strides(), vec![0; array.shape.len()], 0);
        for element in data.chunks_exact(width) {
            array.bytes[to * width..][..width].copy_from_slice(element);
            // The first coordinate varies fastest in the file.
            for ((position, &extent), stride) in index.iter_mut().zip(&array.shape).zip(&strides) {
                (*position, to) = (*position + 1, to + stride);
                if *position < extent {
                    break;
                }
                (*position, to) = (0, to - extent * stride);
            }
        }
    }
    if kind.endianness() == Endianness::Big {
        array.bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    Ok(array)
}

/// The header's text and the data.
fn split(file: &[u8]) -> Result<(&[u8], &[u8])> {
    const TRUNCATED: &str = "it is truncated, within its header";
    ensure!(!file.starts_with(b"PK"), "it is an .npz archive: unzip that, and name the .npy files in it");
    ensure!(file.starts_with(MAGIC), "it is not an .npy file: it does not start as one");
    let (version, rest) = file[MAGIC.len()..].split_first_chunk().context(TRUNCATED)?;
    let width = match *version {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        [major, minor] => bail!("it has version {major}.{minor} of the format, and only 1.0, 2.0 and 3.0 are known"),
    };
    let (length, rest) = rest.split_at_checked(width).context(TRUNCATED)?;
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    rest.split_at_checked(length).context(TRUNCATED)
}

/// npyz trusts a header's length, its nesting and the product of its extents, so it gets only what is sound in those.
fn header(text: &[u8]) -> Result<NpyHeader> {
    let mut text = String::from_utf8_lossy(text).trim().to_owned();
    // Python 2 wrote `3L`.
    text.retain(|letter| letter != 'L');
    ensure!(!text.contains('['), "it holds records, and not numbers");
    let is_flat = text.matches(['(', '{']).count() <= 2 && !text.contains('\\') && text.is_ascii();
    ensure!(is_flat && text.len() <= LONGEST_HEADER, "its header is damaged");
    let mut numbers = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_' && letter != '+');
    let product =
        numbers.try_fold(1u64, |product, word| match word.starts_with(|c: char| c.is_ascii_digit() || c == '+') {
            true => product.checked_mul(word.parse::<u64>().ok()?.max(1)),
            false => Some(product),
        });
    ensure!(product.is_some(), "its header is damaged, or its shape is too large for any array");
    let framed = [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
    NpyHeader::from_reader(&framed[..])
        .map_err(|error| anyhow!("its header is damaged: {}", error.to_string().lines().next().unwrap_or_default()))
}

/// A file of version 1, which every NumPy reads.
pub fn write(array: &Array) -> Result<Vec<u8>> {
    let letter = letter(array.dtype).with_context(|| format!("NumPy has no {}", array.dtype))?;
    let (order, width) = (if array.dtype.bytes() == 1 { '|' } else { '<' }, array.dtype.bytes());
    let shape: String = array.shape.iter().map(|extent| format!("{extent},")).collect();
    let text = format!("{{'descr': '{order}{letter}{width}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64.
    let padded = (text.len() + 11).next_multiple_of(64) - 11;
    let text = format!("{text:padded$}\n");
    Ok([MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes(), &array.bytes].concat())
}
