//! A bundle as bytes.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 0..8 | `tilekiln` |
//! | 8..12 | the format version |
//! | 12..20 | the length of the body |
//! | 20..24 | the body's CRC-32 |
//! | 24.. | the body: the [`Bundle`] in postcard |
//!
//! Numbers in the header are little-endian. Only the first twelve bytes are common to all versions.

use std::fmt;

use crate::Bundle;

/// The version of the format that [`Bundle::to_bytes`] writes.
// Postcard does not describe itself, so any change to a stored type other than a new last variant needs a new version.
pub const FORMAT_VERSION: u32 = 1;

pub(crate) const MAGIC: &[u8; 8] = b"tilekiln";
pub(crate) const HEADER: usize = 24;

/// Why some bytes cannot be read as a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecodeError {
    /// They do not start as a bundle does.
    NotABundle,
    /// They are in this format version, which is later than [`FORMAT_VERSION`].
    Newer(u32),
    /// They end too soon.
    Truncated {
        /// How many bytes there are.
        found: u64,
        /// How many there must at least be.
        needed: u64,
    },
    /// They have been altered, as described.
    Corrupt(String),
}

impl Bundle {
    /// The encoded bundle. Equal bundles give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = postcard::to_allocvec(self).expect("every stored type has a postcard form");
        let (length, checksum) = (body.len() as u64, crc32fast::hash(&body));
        [MAGIC, &FORMAT_VERSION.to_le_bytes()[..], &length.to_le_bytes(), &checksum.to_le_bytes(), &body].concat()
    }

    /// Decodes what [`Bundle::to_bytes`] wrote.
    ///
    /// # Errors
    ///
    /// If the bytes are not one whole bundle, are damaged, or are in a later format.
    ///
    /// # Examples
    ///
    /// ```
    /// use tilekiln_bundle::{Bundle, DecodeError};
    ///
    /// assert_eq!(Bundle::from_bytes(&Bundle::default().to_bytes()), Ok(Bundle::default()));
    /// assert_eq!(Bundle::from_bytes(b"something else"), Err(DecodeError::NotABundle));
    /// ```
    pub fn from_bytes(bytes: &[u8]) -> Result<Bundle, DecodeError> {
        if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
            return Err(DecodeError::NotABundle);
        }
        match u32::from_le_bytes(field(bytes, 8)?) {
            FORMAT_VERSION => {}
            0 => return Err(DecodeError::Corrupt("its format version is 0".into())),
            newer => return Err(DecodeError::Newer(newer)),
        }
        let needed = u64::from_le_bytes(field(bytes, 12)?).saturating_add(HEADER as u64);
        let checksum = u32::from_le_bytes(field(bytes, 20)?);
        let (found, body) = (bytes.len() as u64, &bytes[HEADER..]);
        if found < needed {
            return Err(DecodeError::Truncated { found, needed });
        }
        if found > needed {
            return Err(DecodeError::Corrupt(format!("it has {found} bytes, but its header says {needed}")));
        }
        if crc32fast::hash(body) != checksum {
            return Err(DecodeError::Corrupt("its checksum does not match".into()));
        }
        match postcard::take_from_bytes(body) {
            Ok((bundle, [])) => Ok(bundle),
            Ok(_) => Err(DecodeError::Corrupt("its body goes on past its last field".into())),
            // Postcard drops the words of such an error.
            Err(postcard::Error::SerdeDeCustom) => Err(DecodeError::Corrupt(
                "it nests a size too deeply, or names something that only a later tilekiln knows".into(),
            )),
            Err(error) => Err(DecodeError::Corrupt(format!("its body does not decode ({error})"))),
        }
    }
}

pub(crate) fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N], DecodeError> {
    let field = bytes.get(at..).and_then(<[u8]>::first_chunk);
    field.copied().ok_or(DecodeError::Truncated { found: bytes.len() as u64, needed: HEADER as u64 })
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DecodeError::NotABundle => f.write_str("this is not a tilekiln bundle: it does not start with `tilekiln`"),
            DecodeError::Newer(version) => write!(
                f,
                "the bundle has format version {version}, but this tilekiln reads versions up to {FORMAT_VERSION}: \
                 upgrade tilekiln"
            ),
            DecodeError::Truncated { found, needed } => {
                write!(f, "the bundle is truncated: it has {found} bytes, but needs at least {needed}")
            }
            DecodeError::Corrupt(how) => write!(f, "the bundle is corrupt: {how}"),
        }
    }
}

impl std::error::Error for DecodeError {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kernel;

    fn sample() -> Bundle {
        Bundle { kernels: vec![Kernel { path: "a::b".into(), instances: Vec::new() }], symbols: vec!["f".into()] }
    }

    #[track_caller]
    fn check(damage: impl FnOnce(&mut Vec<u8>), expect: &str) {
        let mut bytes = sample().to_bytes();
        damage(&mut bytes);
        assert_eq!(Bundle::from_bytes(&bytes).unwrap_err().to_string(), expect);
    }

    #[test]
    fn round_trip() {
        let bytes = sample().to_bytes();
        assert_eq!(&bytes[..20], b"tilekiln\x01\0\0\0\x0a\0\0\0\0\0\0\0");
        assert_eq!(&bytes[24..], b"\x01\x04a::b\0\x01\x01f");
        assert_eq!(Bundle::from_bytes(&bytes), Ok(sample()));
    }

    #[test]
    fn damage_is_named() {
        check(|bytes| bytes[0] = b'T', "this is not a tilekiln bundle: it does not start with `tilekiln`");
        check(
            |bytes| bytes[8] = 2,
            "the bundle has format version 2, but this tilekiln reads versions up to 1: upgrade tilekiln",
        );
        check(|bytes| bytes.truncate(3), "the bundle is truncated: it has 3 bytes, but needs at least 24");
        check(|bytes| bytes.truncate(30), "the bundle is truncated: it has 30 bytes, but needs at least 34");
        check(|bytes| bytes.push(0), "the bundle is corrupt: it has 35 bytes, but its header says 34");
        check(|bytes| bytes[27] = b'x', "the bundle is corrupt: its checksum does not match");
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_refused() {
        let bytes = sample().to_bytes();
        for at in 0..bytes.len() {
            assert!(matches!(Bundle::from_bytes(&bytes[..at]), Err(DecodeError::Truncated { .. })));
            for bit in 0..8 {
                let mut flipped = bytes.clone();
                flipped[at] ^= 1 << bit;
                assert!(Bundle::from_bytes(&flipped).is_err(), "byte {at}, bit {bit}");
            }
        }
    }
}
