use std::io::Cursor;

use super::*;

fn counting(dtype: DType, shape: &[usize]) -> Array {
    let mut numbers = 0..;
    Array::repeating(dtype, shape, 1000, || Const::int(dtype, numbers.next().unwrap())).unwrap()
}

fn npy_file(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data].concat()
}

fn read_all(file: &[u8]) -> Result<Vec<(String, Array)>> {
    let mut reader = safetensors::Reader::new(Cursor::new(file))?;
    reader.names().into_iter().map(|name| Ok((name.clone(), reader.read(&name)?))).collect()
}

#[test]
fn npy_is_read_in_each_version_byte_order_and_layout() {
    let rows: Vec<i16> = (0..12).collect();
    for (fortran, order) in [("False", &rows[..]), ("True", &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11])] {
        for (sign, bytes) in [('<', i16::to_le_bytes as fn(_) -> _), ('>', i16::to_be_bytes)] {
            let data: Vec<u8> = order.iter().copied().flat_map(bytes).collect();
            for (version, shape) in [(1, "(2, 3, 2)"), (1, "(2L, 3L, 2L)"), (2, "(2,3,2,)"), (3, "(2, 3, 2)")] {
                let header = format!("{{'descr': '{sign}i2', 'fortran_order': {fortran}, 'shape': {shape}, }}   \n");
                assert_eq!(npy::read(&npy_file(version, &header, &data)).unwrap(), counting(DType::I16, &[2, 3, 2]));
            }
        }
    }
}

#[test]
fn what_is_written_is_read_back() {
    for dtype in DType::ALL.into_iter().chain(DType::FP8) {
        for shape in [&[][..], &[0], &[5], &[3, 0, 2], &[2, 3]] {
            let named = vec![("x".to_owned(), counting(dtype, shape))];
            assert_eq!(read_all(&safetensors::write(&named).unwrap()).unwrap(), named);
            let again = npy::write(&named[0].1).map(|file| npy::read(&file).unwrap());
            assert_eq!(again.ok().as_ref(), npy::holds(dtype).then_some(&named[0].1));
        }
    }
}

#[test]
fn npy_mistakes_are_named() {
    let file = |kind: &str, shape: &str, bytes: usize| {
        npy_file(1, &format!("{{'descr': {kind}, 'fortran_order': False, 'shape': {shape}}}"), &vec![0; bytes])
    };
    let huge = "its header is damaged, or its shape is too large";
    for (file, expect) in [
        (b"1,2,3".to_vec(), "it is not an .npy file"),
        (b"PK\x03\x04".to_vec(), "it is an .npz archive"),
        (npy_file(4, "", &[]), "it has version 4.0 of the format"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "it is truncated, within its header"),
        (file("'<f4'", "(3,)", 11), "it is truncated: f32[3] takes 12 bytes, but it has 11"),
        (file("'<f4'", "(3,)", 14), "it has 2 bytes after its array of f32[3]"),
        (file("'<c8'", "(1,)", 8), "it holds `<c8`, but"),
        (file("'|O'", "(1,)", 8), "it holds `|O`, but"),
        (file("[('a', '<f4')]", "(1,)", 4), "it holds records"),
        (file("'<f4'", "(4294967296, 4294967296)", 0), huge),
        (file("'<f4'", "(0, 0xffffffffffff, 0xffffffffffff)", 0), huge),
        (file("'<f4'", "(4294967295+4294967295, 4294967295)", 0), huge),
        (file("'<f4'", "(-1,)", 0), "its header is damaged: dimension cannot be negative"),
        (file("'<f4'", &"(".repeat(9000), 0), "its header is damaged"),
        (file("'<f4'", &format!("({}1,)", "-".repeat(9001)), 0), "its header is damaged"),
    ] {
        let error = npy::read(&file).unwrap_err().to_string();
        assert!(error.starts_with(expect), "{error}");
    }
}

/// Damages `file` in many seeded ways. `read` must refuse each, or give arrays that are as long as their shapes say.
fn fuzz(file: &[u8], read: impl Fn(&[u8]) -> Result<Vec<Array>>) {
    const PIECES: &[&str] = &[
        "0",
        "9",
        "-",
        "+",
        ",",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        "'",
        "\"",
        "\\N{",
        "True",
        "e9",
        "j",
        "4294967296",
        "b'",
    ];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(8), 0);
    for _ in 0..5000 {
        let mut damaged = file.to_vec();
        for _ in 0..random.usize(1..4) {
            let (at, piece) = (random.usize(..damaged.len()), PIECES[random.usize(..PIECES.len())].bytes());
            match random.u8(..8) {
                0 => damaged.truncate(at + 1),
                1 => drop(damaged.splice(at..at, piece)),
                2 => damaged[at] = random.u8(..),
                3 => damaged[at] ^= 1 << random.u8(..8),
                _ => damaged[at..].iter_mut().zip(piece).for_each(|(old, new)| *old = new),
            }
        }
        for array in read(&damaged).inspect(|_| accepted += 1).unwrap_or_default() {
            assert_eq!(byte_count(array.dtype, &array.shape), Some(array.bytes.len()), "{damaged:?}");
        }
    }
    assert!((50..2500).contains(&accepted), "{accepted} of the damaged files were accepted");
    assert!((0..file.len()).all(|length| read(&file[..length]).is_err()));
}

#[test]
fn damaged_files_never_panic() {
    let array = counting(DType::I16, &[2, 3, 2]);
    for (version, fortran) in [(1, "False"), (3, "True")] {
        let header = format!("{{'descr': '>i2', 'fortran_order': {fortran}, 'shape': (2, 3, 2), }}          \n");
        fuzz(&npy_file(version, &header, &array.bytes), |file| Ok(vec![npy::read(file)?]));
    }
    let file = safetensors::write(&[("x".into(), array), ("y".into(), counting(DType::F32, &[4]))]).unwrap();
    fuzz(&file, |file| Ok(read_all(file)?.into_iter().map(|named| named.1).collect()));
}
