//! A bundle as bytes.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 0..8 | `tilekiln` |
//! | 8..12 | the format version |
//! | 12..20 | the length of the body |
//! | 20..24 | the body's CRC-32 |
//! | 24.. | the body |
//!
//! The body is the [`Bundle`] in postcard. If anything follows that, the sources of its GPU grids are empty there, and
//! what follows is the length of each in 8 bytes, the CRC-32 of the body so far, and the sources end to end.
//!
//! Numbers outside postcard are little-endian. Only the first twelve bytes are common to all versions.

use std::borrow::Cow;
use std::fmt;

use crate::{Bundle, Code};

/// The version of the format that [`Bundle::to_bytes`] writes.
// Postcard does not describe itself, so any change to a stored type other than a new last variant needs a new version.
pub const FORMAT_VERSION: u32 = 1;

pub(crate) const MAGIC: &[u8; 8] = b"tilekiln";
pub(crate) const HEADER: usize = 24;

/// The bytes of a source's length.
const LENGTH: usize = 8;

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
        let mut bare = self.clone();
        let texts: Vec<_> = bare.sources().map(std::mem::take).collect();
        let mut body = postcard::to_allocvec(&bare).expect("every stored type has a postcard form");
        if !texts.is_empty() {
            body.extend(texts.iter().flat_map(|text| (text.len() as u64).to_le_bytes()));
            body.extend(crc32fast::hash(&body).to_le_bytes());
            texts.iter().for_each(|text| body.extend_from_slice(text.as_bytes()));
        }
        let (length, checksum) = (body.len() as u64, crc32fast::hash(&body));
        [MAGIC, &FORMAT_VERSION.to_le_bytes()[..], &length.to_le_bytes(), &checksum.to_le_bytes(), &body].concat()
    }

    /// Decodes what [`Bundle::to_bytes`] wrote.
    ///
    /// # Errors
    ///
    /// If the bytes are not a whole and sound bundle of a format that this version reads.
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
        let (body, checksum) = body_of(bytes)?;
        check(body, checksum)?;
        let (mut bundle, rest) = decode(body)?;
        if !rest.is_empty() {
            bundle.attach(rest, |text| str::from_utf8(text).ok().map(|text| text.to_owned().into()))?;
        }
        Ok(bundle)
    }

    /// The same for a bundle that is linked into this program. Its GPU code stays where it lies, unread, so code for
    /// other devices takes no memory.
    ///
    /// # Safety
    ///
    /// That code is as [`Bundle::to_bytes`] wrote it, like the program's own.
    #[doc(hidden)]
    pub unsafe fn from_linked(bytes: &'static [u8]) -> Result<Bundle, DecodeError> {
        let (body, _) = body_of(bytes)?;
        let Some((mut bundle, rest)) = decode(body).ok().filter(|(_, rest)| !rest.is_empty()) else {
            return Bundle::from_bytes(bytes);
        };
        let before = body.len() - rest.len() + LENGTH * bundle.sources().count();
        check(body.get(..before).unwrap_or(body), u32::from_le_bytes(field(body, before).unwrap_or_default()))?;
        // SAFETY: the lengths are sound, and the caller vouches for the texts, which were strings.
        bundle.attach(rest, |text| Some(unsafe { str::from_utf8_unchecked(text) }.into()))?;
        Ok(bundle)
    }

    fn sources(&mut self) -> impl Iterator<Item = &mut Cow<'static, str>> {
        let instances = self.kernels.iter_mut().flat_map(|kernel| &mut kernel.instances);
        let grids = instances.flat_map(|instance| &mut instance.artifacts).flat_map(|one| match &mut one.code {
            Code::Cpu(_) => &mut [][..],
            Code::Wgsl(grids) | Code::Ptx { grids, .. } => grids,
        });
        grids.map(|grid| &mut grid.source)
    }

    /// Gives each GPU grid its source, from the part of the body that follows the bundle.
    fn attach<'a>(
        &mut self,
        rest: &'a [u8],
        read: impl Fn(&'a [u8]) -> Option<Cow<'static, str>>,
    ) -> Result<(), DecodeError> {
        let mut attach = || {
            let (lengths, rest) = rest.split_at_checked(LENGTH * self.sources().count())?;
            let mut texts = rest.get(4..)?;
            for (source, length) in self.sources().zip(lengths.as_chunks().0) {
                *source = read(texts.split_off(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?)?;
            }
            texts.is_empty().then_some(())
        };
        attach().ok_or_else(|| DecodeError::Corrupt("what follows its last field is not its grids' code".into()))
    }
}

/// The body and its checksum, if the header is sound.
fn body_of(bytes: &[u8]) -> Result<(&[u8], u32), DecodeError> {
    if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
        return Err(DecodeError::NotABundle);
    }
    match u32::from_le_bytes(field(bytes, 8)?) {
        FORMAT_VERSION => {}
        0 => return Err(DecodeError::Corrupt("its format version is 0".into())),
        newer => return Err(DecodeError::Newer(newer)),
    }
    let needed = u64::from_le_bytes(field(bytes, 12)?).saturating_add(HEADER as u64);
    let (checksum, found) = (u32::from_le_bytes(field(bytes, 20)?), bytes.len() as u64);
    if found < needed {
        return Err(DecodeError::Truncated { found, needed });
    }
    if found > needed {
        return Err(DecodeError::Corrupt(format!("it has {found} bytes, but its header says {needed}")));
    }
    Ok((&bytes[HEADER..], checksum))
}

fn check(bytes: &[u8], checksum: u32) -> Result<(), DecodeError> {
    (crc32fast::hash(bytes) == checksum)
        .then_some(())
        .ok_or_else(|| DecodeError::Corrupt("its checksum does not match".into()))
}

/// The bundle that a body starts with, and what follows it.
fn decode(body: &[u8]) -> Result<(Bundle, &[u8]), DecodeError> {
    postcard::take_from_bytes(body).map_err(|error| {
        DecodeError::Corrupt(match error {
            // Postcard drops the words of such an error.
            postcard::Error::SerdeDeCustom => {
                "it nests a size too deeply, or names something that only a later tilekiln knows".into()
            }
            error => format!("its body does not decode ({error})"),
        })
    })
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
    use crate::{Arch, Artifact, GpuGrid, Instance, Kernel};

    fn sample() -> Bundle {
        Bundle { kernels: vec![Kernel { path: "a::b".into(), instances: Vec::new() }], symbols: vec!["f".into()] }
    }

    #[track_caller]
    fn refuses(damage: impl FnOnce(&mut Vec<u8>), expect: &str) {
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
    fn a_linked_bundle_lends_its_sources_and_checks_the_rest() {
        let grid = |source: &'static str| GpuGrid {
            source: source.into(),
            entry: "e".into(),
            words: Vec::new(),
            groups: 1.into(),
            threads: 1,
            shared: 0,
        };
        let artifact = Artifact {
            arch: Arch::WgslCore,
            variant: "main".into(),
            guards: Vec::new(),
            temps: Vec::new(),
            assertions: Vec::new(),
            code: Code::Wgsl(vec![grid("één"), grid(""), grid("two")]),
            origin: Default::default(),
        };
        let mut bundle = sample();
        bundle.kernels[0].instances.push(Instance { artifacts: vec![artifact], ..Instance::default() });
        let bytes = bundle.to_bytes();
        assert_eq!(Bundle::from_bytes(&bytes).as_ref(), Ok(&bundle));
        // SAFETY: no source is altered.
        let link = |bytes: Vec<u8>| unsafe { Bundle::from_linked(bytes.leak()) };
        let mut linked = link(bytes.clone()).unwrap();
        assert!(linked == bundle && linked.sources().all(|source| matches!(source, Cow::Borrowed(_))));
        for at in HEADER..bytes.len() - "ééntwo".len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1;
            assert!(link(damaged).is_err(), "byte {at}");
        }
    }

    #[test]
    fn damage_is_named() {
        refuses(|bytes| bytes[0] = b'T', "this is not a tilekiln bundle: it does not start with `tilekiln`");
        refuses(
            |bytes| bytes[8] = 2,
            "the bundle has format version 2, but this tilekiln reads versions up to 1: upgrade tilekiln",
        );
        refuses(|bytes| bytes.truncate(3), "the bundle is truncated: it has 3 bytes, but needs at least 24");
        refuses(|bytes| bytes.truncate(30), "the bundle is truncated: it has 30 bytes, but needs at least 34");
        refuses(|bytes| bytes.push(0), "the bundle is corrupt: it has 35 bytes, but its header says 34");
        refuses(|bytes| bytes[27] = b'x', "the bundle is corrupt: its checksum does not match");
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
