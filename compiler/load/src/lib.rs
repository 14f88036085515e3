//! Launches code that was compiled after the program was linked, through the runtime's own checks and selection.
//!
//! The `tilekiln` command and the fuzzer use this, and it may change in any release. What it loads is never freed.

use std::process::Command;
use std::{env, fs};

pub use tilekiln::__private::Arg;
use tilekiln::__private::Launcher;
use tilekiln::{Device, Explanation};
use tilekiln_bundle::{Artifact, Bundle, CpuEntry, Embedded, Instance, Kernel};
#[doc(hidden)]
pub use tilekiln_ir::DType;
use tilekiln_ir::{Const, Element};

/// Calls a generic function with the Rust type of a `DType`.
#[macro_export]
macro_rules! typed {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        $crate::typed!($dtype, $function($($argument),*), Bool bool, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32,
            I64 i64, U64 u64, F16 tilekiln::f16, BF16 tilekiln::bf16, F32 f32, F64 f64, F8E4M3 tilekiln::f8e4m3,
            F8E5M2 tilekiln::f8e5m2)
    };
    ($dtype:expr, $function:ident $arguments:tt, $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => $function::<$type> $arguments,)*
        }
    };
}

/// The argument for a scalar or a flag.
pub fn scalar(value: Const) -> Arg<'static> {
    fn of<T: Element>(bits: u64) -> Arg<'static> {
        Arg::scalar(T::from_raw(bits))
    }
    typed!(value.dtype, of(value.bits))
}

/// An object file, linked into this process.
#[derive(Clone, Copy)]
pub struct Library(&'static libloading::Library);

impl Library {
    /// Links with `$CC`, or else `cc`.
    ///
    /// # Safety
    ///
    /// `object` is what `tilekiln-cpu` has made of a verified kernel, for this system.
    pub unsafe fn link(object: &[u8]) -> Result<Library, String> {
        // A loader knows libraries by their paths, so each has a folder of its own.
        let folder = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let (input, output) = (folder.path().join("kernel.o"), folder.path().join("kernel.so"));
        fs::write(&input, object).map_err(|error| format!("cannot write {}: {error}", input.display()))?;
        let compiler = env::var("CC").ok().filter(|name| !name.trim().is_empty()).unwrap_or_else(|| "cc".into());
        let mut words = compiler.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).args(["-shared", "-o"]).args([&output, &input]).arg("-lm");
        command.args(if cfg!(target_os = "linux") { &["-nostartfiles", "-Wl,-z,defs"][..] } else { &[] });
        let linked = command.output().map_err(|error| format!("cannot run `{compiler}` to link CPU code: {error}"))?;
        if !linked.status.success() {
            return Err(format!("`{compiler}` cannot link CPU code: {}", String::from_utf8_lossy(&linked.stderr)));
        }
        // SAFETY: the library holds only the kernel's functions, and runs nothing as it loads.
        let library = unsafe { libloading::Library::new(&output) };
        let library = library.map_err(|error| format!("cannot load {}: {error:?}", output.display()))?;
        Ok(Library(Box::leak(Box::new(library))))
    }
}

/// A bundle of one instance, as build.rs would embed it.
pub struct Program {
    launcher: &'static Launcher,
    embedded: &'static Embedded,
    path: &'static str,
}

impl Program {
    /// An instance of the kernel at `path`, whose CPU functions are in `library`.
    ///
    /// # Safety
    ///
    /// Each CPU artifact was compiled along with the library's object, from a kernel that has the instance's interface.
    pub unsafe fn new(path: &str, instance: Instance, library: Option<Library>) -> Result<Program, String> {
        Program::with_entries(path, instance, |symbol| {
            // SAFETY: each symbol of an artifact is a function of this type.
            let entry = library.and_then(|library| unsafe { library.0.get::<CpuEntry>(symbol) }.ok());
            entry.map(|entry| *entry).ok_or_else(|| format!("its code does not define `{symbol}`"))
        })
    }

    /// What a launch of any instance would run on `device`, which holds the arguments, and why. This runs nothing.
    pub fn explain(
        path: &str,
        instance: &Instance,
        device: &Device,
        args: &[Arg<'_>],
    ) -> tilekiln::Result<Explanation> {
        /// A status that names no assertion, which the runtime would report.
        extern "C" fn absent(_: *const u64, _: *mut u8, _: u64, _: u64) -> u32 {
            u32::MAX
        }
        let Ok(program) = Program::with_entries::<std::convert::Infallible>(path, instance.clone(), |_| Ok(absent));
        let mut explained = tilekiln::explain(|| device.preload(|| program.launch(args)))?;
        Ok(explained.pop().expect("a launch that succeeds is explained"))
    }

    fn with_entries<E>(
        path: &str,
        instance: Instance,
        entry: impl Fn(&str) -> Result<CpuEntry, E>,
    ) -> Result<Program, E> {
        let grids = instance.artifacts.iter().flat_map(Artifact::cpu_grids);
        let symbols: Vec<String> = grids.map(|grid| grid.symbol.clone()).collect();
        let entries = symbols.iter().map(|symbol| entry(symbol)).collect::<Result<Vec<_>, E>>()?.leak();
        let kernels = vec![Kernel { path: path.into(), instances: vec![instance] }];
        let bytes = Bundle { kernels, symbols }.to_bytes().leak();
        let embedded =
            Embedded { bytes: bytes.as_ptr(), length: bytes.len(), entries: entries.as_ptr(), count: entries.len() };
        let (launcher, embedded) = (Box::leak(Box::default()), Box::leak(Box::new(embedded)));
        Ok(Program { launcher, embedded, path: path.to_owned().leak() })
    }

    /// Launches it, as the function that `#[kernel]` makes would.
    pub fn launch(&self, args: &[Arg<'_>]) -> tilekiln::Result<()> {
        // SAFETY: the record and its code are never freed, and they belong to this launcher alone.
        unsafe { self.launcher.launch(self.embedded, self.path, args) }
    }
}
