//! Finds the bundles within other bytes, such as those of a program or an archive.

use std::fmt;
use std::io::BufRead;

use crate::encoding::{HEADER, MAGIC, field};
use crate::{Bundle, DecodeError, FORMAT_VERSION};

/// The place of the `k` in [`MAGIC`].
const RARE: usize = 4;

/// A bundle that cannot be read, within some bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unreadable {
    /// Where it starts.
    pub offset: usize,
    /// What is wrong with it.
    pub error: DecodeError,
}

impl Bundle {
    /// Every sound bundle that lies within some bytes, such as those of a program or an archive.
    pub fn find_all(bytes: &[u8]) -> Vec<Bundle> {
        scan(bytes).flatten().collect()
    }

    /// [`Bundle::find_all`], but it passes over none.
    ///
    /// # Errors
    ///
    /// At the first bundle that is damaged, or is in a later format.
    pub fn read_all(bytes: &[u8]) -> Result<Vec<Bundle>, Unreadable> {
        if !bytes.is_empty() && bytes.len() < MAGIC.len() && MAGIC.starts_with(bytes) {
            return Bundle::from_bytes(bytes).map(|_| Vec::new()).map_err(|error| Unreadable { offset: 0, error });
        }
        let bundles: Vec<_> = scan(bytes).collect::<Result<_, _>>()?;
        // A later format may share nothing with this one but its first twelve bytes.
        let newer = |offset| Some((offset, version(&bytes[offset..]).filter(|&version| version > FORMAT_VERSION)?));
        match bundles.is_empty().then(|| marks(bytes, 0).find_map(newer)).flatten() {
            Some((offset, version)) => Err(Unreadable { offset, error: DecodeError::Newer(version) }),
            None => Ok(bundles),
        }
    }
}

fn marks(bytes: &[u8], from: usize) -> impl Iterator<Item = usize> {
    // The standard library's search for a byte is quick even in a debug build. Few bytes of a program are a `k`.
    let (mut rest, mut end) = (&bytes[from..], from);
    let ends = std::iter::from_fn(move || {
        end += rest.skip_until(MAGIC[RARE]).ok().filter(|&skipped| skipped > 0)?;
        Some(end)
    });
    ends.filter_map(|end| end.checked_sub(RARE + 1)).filter(move |&at| at >= from && bytes[at..].starts_with(MAGIC))
}

fn scan(bytes: &[u8]) -> impl Iterator<Item = Result<Bundle, Unreadable>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let offset = marks(bytes, from).find(|&at| is_bundle(&bytes[at..], at == from))?;
        let rest = &bytes[offset..];
        let own = whole(rest).unwrap_or(rest);
        let bundle = Bundle::from_bytes(own).map_err(|error| Unreadable { offset, error });
        from = offset + if bundle.is_ok() { own.len() } else { MAGIC.len() };
        Some(bundle)
    })
}

/// A program also holds the word `tilekiln` as a name, with anything after it. A bundle shows two of these signs, even
/// if damage has spoilt another. `is_next` tells that it starts the bytes, or comes right after a bundle.
fn is_bundle(rest: &[u8], is_next: bool) -> bool {
    let is_cut = is_next && rest.len() < HEADER;
    let has_length = whole(rest).is_some_and(|own| own.len() > HEADER);
    let signs = [is_next, is_cut, version(rest).is_some(), has_length, starts_with_path(rest).is_some()];
    signs.into_iter().filter(|&sign| sign).count() >= 2
}

/// The format version, if it is one that tilekiln may ever reach.
fn version(rest: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(field(rest, 8).ok()?)).filter(|version| (1..256).contains(version))
}

/// The bytes that the header claims, if there are so many.
fn whole(rest: &[u8]) -> Option<&[u8]> {
    let length = usize::try_from(u64::from_le_bytes(field(rest, 12).ok()?)).ok()?;
    rest.get(..length.checked_add(HEADER)?)
}

/// Whether the body starts as build.rs writes it: one kernel, and then its path.
fn starts_with_path(rest: &[u8]) -> Option<()> {
    let [1, length @ 1..128] = field(rest, HEADER).ok()? else { return None };
    let path = str::from_utf8(rest.get(HEADER + 2..)?.get(..length.into())?).ok()?;
    path.chars().all(|letter| letter.is_alphanumeric() || "_:#".contains(letter)).then_some(())
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.offset > 0 {
            write!(f, "at byte {}, ", self.offset)?;
        }
        self.error.fmt(f)
    }
}

impl std::error::Error for Unreadable {}
