//! The `reference` device: the interpreter, on a kernel's IR as it was captured.
//!
//! A kernel must be right for every cut, but two cuts of a right kernel may give quite different results: through
//! cancellation in a sum, a comparison of such sums, or the winner of a scatter. So the device cannot judge between
//! cuts. It gives each launch of an instance the next cut, and the caller's own checks judge each.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{ptr, slice};

use tilekiln_ir::interpreter::{self, Bytes, Cut, View, Watch};
use tilekiln_ir::{Access, Const, Diagnostic, Kernel};

use crate::cpu::{Block, LINE};
use crate::device::{Backend, Storage};
use crate::error::{alternatives, error};
use crate::launch::{Call, Temps};
use crate::tensor::Operand;
use crate::{Launch, Result};

/// Each cut, with its name after `reference:` and its name as a variant. The first shows the most mistakes.
const CUTS: [(Cut, &str, &str); 3] =
    [(Cut::Spans(3), "3", "cut-3"), (Cut::Spans(1), "1", "cut-1"), (Cut::Whole, "whole", "cut-whole")];

pub(crate) struct Reference {
    watch: Watch,
    /// The position in [`CUTS`] of the one cut to use, if the name gave one.
    fixed: Option<usize>,
    pub executor: Option<Box<Executor>>,
}

/// What a test may put in the place of [`interpreter::run`].
pub(crate) type Executor = dyn Fn(&Kernel, &[i64], Vec<View<'_>>, &[Const]) -> Result<(), Diagnostic> + Send + Sync;

/// An instance as this device keeps it.
pub(crate) struct Parsed {
    kernel: Kernel,
    launches: AtomicUsize,
}

impl Reference {
    /// `options` is what follows `reference:` in the name.
    pub fn open(options: Option<&str>) -> Result<Reference> {
        let (mut watch, mut fixed, cuts) = (Watch::default(), None, CUTS.map(|(_, name, _)| name));
        for option in options.into_iter().flat_map(|options| options.split(':')) {
            match (option, cuts.iter().position(|cut| *cut == option)) {
                ("nan", _) => watch.nan = true,
                ("collisions", _) => watch.collisions = true,
                (_, Some(cut)) if fixed.is_none() => fixed = Some(cut),
                _ => {
                    let expected = format!("`nan`, `collisions`, or one cut of {}", alternatives(cuts));
                    return Err(error!(Invalid, "`{option}` is not an option of reference: expected {expected}"));
                }
            }
        }
        Ok(Reference { watch, fixed, executor: None })
    }
}

impl Parsed {
    fn new(text: &str) -> Result<Parsed> {
        let kernel = Kernel::parse(text).map_err(|cause| error!(Bundle, "its IR does not parse: {cause}"))?;
        Ok(Parsed { kernel, launches: AtomicUsize::new(0) })
    }

    fn run(&self, call: &Call<'_>, cut: Cut, device: &Reference) -> Result<()> {
        let interface = &call.instance.data.interface;
        let given = interface.tensors.iter().filter_map(|(id, tensor)| Some((call.operand(id)?, tensor.access)));
        let spans = given.map(|(operand, access)| Span::new(operand, access)).collect::<Result<Vec<_>>>()?;
        let views = spans.iter().map(|span @ Span { operand, access, .. }| {
            let (start, length) = (span.start(), operand.layout.reach_bytes() as usize);
            // SAFETY: the range lies in the host's memory and is borrowed for the call. If it is written to, the borrow
            // is exclusive and meets no other argument's range. The interpreter stores bools as 0 or 1.
            let bytes = unsafe {
                match access {
                    Access::Write => Bytes::Write(slice::from_raw_parts_mut(start, length)),
                    _ => Bytes::Read(slice::from_raw_parts(start, length)),
                }
            };
            View { bytes, offset: 0, strides: operand.layout.strides().iter().map(|&s| s as usize).collect() }
        });
        let scalars: Vec<_> = interface.scalars.keys().map(|id| call.scalar(id)).collect();
        let outcome = match &device.executor {
            Some(executor) => executor(&self.kernel, call.dims, views.collect(), &scalars),
            None => interpreter::run_watching(&self.kernel, call.dims, views.collect(), &scalars, cut, device.watch),
        };
        outcome.map_err(|fault| {
            // Only what happens in a kernel's body has a line.
            if fault.location.line == 0 { error!(Invalid, "{}", fault.message) } else { error!(Assertion, "{fault}") }
        })
    }
}

/// A tensor from its first element to its furthest, which the interpreter takes as one slice.
struct Span<'a> {
    operand: &'a Operand<'a>,
    access: Access,
    /// A stand-in for a borrowed array with gaps, which may be another thread's. It is copied back when this is
    /// dropped.
    copy: Option<Block>,
}

impl<'a> Span<'a> {
    fn new(operand: &'a Operand<'a>, access: Access) -> Result<Span<'a>> {
        let has_gaps = operand.buffer().is_none() && !operand.layout.without_repeats().is_dense();
        let copy = has_gaps.then(|| Block::new(operand.layout.reach_bytes(), LINE)).transpose()?;
        let span = Span { operand, access, copy };
        span.transfer(operand.address() as *const u8, span.start());
        Ok(span)
    }

    fn start(&self) -> *mut u8 {
        self.copy.as_ref().and_then(Block::address).unwrap_or(self.operand.address()) as *mut u8
    }

    /// Copies the elements between the array and its stand-in, if it has one.
    fn transfer(&self, from: *const u8, to: *mut u8) {
        if self.copy.is_some() {
            // SAFETY: both hold the layout, and the call borrows the elements: exclusively, if they are copied back.
            self.operand.each_run(|at, bytes| unsafe { ptr::copy(from.add(at), to.add(at), bytes) });
        }
    }
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        if self.access == Access::Write {
            self.transfer(self.start(), self.operand.address() as *mut u8);
        }
    }
}

impl Backend for Reference {
    fn describe(&self) -> String {
        self.fixed.map_or("interpreter, every cut in turn".into(), |cut| format!("interpreter, {}", CUTS[cut].2))
    }

    fn is_host(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: u64) -> Result<Box<dyn Storage>> {
        Ok(Box::new(Block::new(bytes, LINE)?))
    }

    fn launch(&self, call: &Call<'_>, _: &mut Temps) -> Result<Launch> {
        let instance = call.instance;
        let (number, body, revision, ir) = call.source();
        let parsed = instance.parsed[number].get_or_init(|| Parsed::new(ir)).as_ref().map_err(Clone::clone)?;
        let turn = || parsed.launches.fetch_add(usize::from(!call.preload), Ordering::Relaxed) % CUTS.len();
        let (cut, _, variant) = CUTS[self.fixed.unwrap_or_else(turn)];
        let mut temp_bytes = 0u64;
        for temp in parsed.kernel.interface.tensors.values().filter(|tensor| tensor.access == Access::Temp) {
            let grow = |bytes: u64, size| call.size(size).map(|extent| bytes.saturating_mul(extent.max(0) as u64));
            temp_bytes = temp_bytes.saturating_add(temp.shape.iter().try_fold(temp.dtype.bytes().into(), grow)?);
        }
        if !call.preload {
            parsed.run(call, cut, self)?;
        }
        let (kernel, grids) = (instance.kernel, parsed.kernel.grids.len());
        Ok(Launch {
            kernel,
            instance: &instance.label,
            arch: "interpreter",
            variant,
            body,
            tiles: "",
            revision,
            grids,
            temp_bytes,
        })
    }
}
