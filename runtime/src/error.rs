//! The one error type.

use std::fmt;

/// The result of anything that can fail in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in words that name the kernel, the parameter and the values.
///
/// The words may change between releases. A program that recovers tests [`Error::kind`].
///
/// # Examples
///
/// ```
/// # use tilekiln::{Device, ErrorKind, Tensor};
/// # let device = Device::cpu()?;
/// let error = Tensor::from_slice(&device, [2, 2], &[1, 2, 3]).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Invalid);
/// # Ok::<(), tilekiln::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

/// The class of an [`Error`], for programs that recover from some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A shape, a view, an argument or a name is wrong. Nothing was written.
    Invalid,
    /// The device is not on this machine, or not in this build.
    Unavailable,
    /// The device has no code for this launch, or the launch passes one of its limits. Nothing was written.
    Unsupported,
    /// An allocation failed. The device stays usable.
    OutOfMemory,
    /// An `assert!` in the kernel failed. Its outputs are unspecified, and the device stays usable.
    Assertion,
    /// The device and its tensors are gone.
    DeviceLost,
    /// The driver refused something else.
    Driver,
    /// The compiled kernels in this program are damaged, or do not belong to it.
    Bundle,
}

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: String) -> Error {
        Error(Box::new((kind, message)))
    }

    /// Puts what was being done in front of the message.
    #[cold]
    pub(crate) fn within(self, context: impl fmt::Display) -> Error {
        Error::new(self.kind(), format!("{context}: {self}"))
    }

    /// Names the kernel at `path` as the one that failed.
    #[cold]
    pub(crate) fn in_kernel(self, path: &str) -> Error {
        self.within(format_args!("kernel `{path}`"))
    }
}

/// An [`Error`] of the named kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)*))
    };
}
pub(crate) use error;

/// `a`, `a or b`, `a, b or c`.
pub(crate) fn alternatives(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} or {last}", items.join(", ")) }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

/// The same as `Display`, because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
