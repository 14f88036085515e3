//! Binds a kernel's parameters: to a new interface when it is captured, or to the caller's arguments when inlined.

use tilekiln_ir::{Access, Const, DType, Diagnostic, Element, Kernel, Location, Op, Param, Rule, ScalarData, Size};

use crate::bodies::{self, Body, Survey, Wish};
use crate::dim::{Dim, IntoDim};
use crate::recorder::{Handle, Recorder, record, with};
use crate::tensor::Tensor;
use crate::tile::Tile;

const MAX_CALL_DEPTH: usize = 64;

/// A `#[kernel]` function, as it registers itself in build.rs.
pub struct Definition {
    /// The function's name.
    pub name: &'static str,
    /// Its module's path, in the build script's crate.
    pub module: &'static str,
    /// The native library that its launcher links.
    pub library: &'static str,
    /// The symbol under which its launcher expects its code.
    pub symbol: &'static str,
    /// The file, line and column of its name.
    pub location: (&'static str, u32, u32),
    /// Its instances, in the order in which a launch tries them.
    pub instances: &'static [Instance],
}

/// A kernel with its listed types, dimensions and flags fixed.
pub struct Instance {
    /// Each listed type.
    pub types: &'static [(&'static str, DType)],
    /// Each listed dimension, with `None` for the run-time fallback.
    pub dims: &'static [(&'static str, Option<i64>)],
    /// Each listed `bool`.
    pub flags: &'static [(&'static str, bool)],
    /// The kernel's body, for these types.
    pub body: fn(&mut Call<'_>),
}

/// Runs an instance's body, or those that `wish` picks, and returns the IR. A panic in the user's code passes through.
pub fn capture(instance: &Instance, wish: &Wish) -> Result<(Kernel, Survey), Diagnostic> {
    let (kernel, survey) = bodies::under(wish, || {
        record(|| {
            let mut call = Call::new(Source::Launch(instance), Location::default());
            (instance.body)(&mut call);
            call.leave();
        })
    });
    Ok((kernel?, survey))
}

/// What the capture needs of a kernel's declaration.
pub struct Signature {
    /// The function's name.
    pub name: &'static str,
    /// The names of its parameters.
    pub params: &'static [&'static str],
    /// The sizes that `tile(..)` gives to axes, by name.
    pub hints: &'static [(&'static str, u32)],
}

/// What one kernel passes to another.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each variant holds what it names")]
pub enum Argument {
    Tensor(Handle),
    Tile(Handle),
    Literal(Const),
}

/// One run of a kernel's body. The body asks for its named dimensions first, and then for each parameter in order.
pub struct Call<'a> {
    source: Source<'a>,
    /// Where a mismatch is reported: at the call, or else at the kernel's name.
    at: Location,
    /// For each parameter that has been bound, how it is held if it is a tensor.
    bound: Vec<Option<Access>>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Launch(&'a Instance),
    Inlined(&'a [Argument]),
}

/// An extent in a signature, as a dimension.
#[track_caller]
pub fn dim(extent: impl IntoDim) -> Dim {
    extent.into_dim()
}

/// A size in `tile(..)`, checked as the kernel is compiled.
#[track_caller]
pub const fn tile_size(size: i128) -> u32 {
    assert!(0 < size && size <= 1 << 20, "a tile size lies between 1 and 2^20");
    size as u32
}

impl<'a> Call<'a> {
    fn new(source: Source<'a>, at: Location) -> Call<'a> {
        Call { source, at, bound: Vec::new() }
    }

    #[track_caller]
    pub(crate) fn inlined(args: &'a [Argument]) -> Call<'a> {
        Call::new(Source::Inlined(args), with(|recorder| recorder.at.clone()))
    }

    /// Starts the body.
    #[track_caller]
    pub fn enter(&mut self, signature: &'static Signature) {
        with(|recorder| {
            if recorder.calls.is_empty() {
                recorder.kernel.name = signature.name.into();
                self.at = recorder.at.clone();
            }
            recorder.at = self.at.clone();
            let name = signature.name;
            if !recorder.regions.is_empty() {
                let help = "call kernels between grids; share code inside a grid with a `#[helper]`";
                recorder.refuse(format!("kernel `{name}` is called inside a grid"), help);
            }
            if recorder.calls.len() == MAX_CALL_DEPTH {
                let message = format!("calls to `{name}` nest more than {MAX_CALL_DEPTH} deep");
                recorder.refuse(message, "calls are inlined, so a recursion must end while the kernel is built");
            }
            recorder.calls.push(signature);
            if let Some(&(name, stages)) = signature.hints.iter().find(|hint| hint.0 == tilekiln_ir::Kernel::STAGES) {
                recorder.kernel.stages.get_or_insert(stages);
                recorder.hinted.insert(name.into());
            }
        })
    }

    /// Which of the kernel's other bodies to call in place of its own, once every parameter is bound.
    #[track_caller]
    pub fn body(&mut self, offered: &'static [Body]) -> Option<usize> {
        with(|recorder| bodies::begin(&mut recorder.calls, &recorder.at, offered, &self.bound))
    }

    pub(crate) fn leave(self) {
        with(|recorder| {
            recorder.at = self.at;
            let replaced = bodies::end(recorder.calls.len());
            let signature = recorder.calls.pop().expect("the body has entered");
            // A flag or another body can leave an axis out of some instances.
            let may_vary = match self.source {
                Source::Launch(instance) => replaced || !instance.flags.is_empty(),
                Source::Inlined(_) => true,
            };
            if let Some((name, _)) = signature.hints.iter().find(|hint| !may_vary && !recorder.hinted.contains(hint.0))
            {
                recorder.refuse(
                    format!("`tile({name} = ..)` names no axis of `{}`", signature.name),
                    "name the variable of a `grid` or `tiles` loop",
                );
            }
        })
    }

    /// A named dimension, which first stands at `position` of the `rank` dimensions of parameter number `param`.
    #[track_caller]
    pub fn dim(&mut self, name: &str, param: usize, position: usize, rank: usize) -> Dim {
        with(|recorder| {
            let size = match self.source {
                Source::Launch(instance) => match instance.dims.iter().find(|dim| dim.0 == name) {
                    Some(&(_, Some(size))) => size.into(),
                    _ => Size::Dim(recorder.kernel.interface.dims.push(name.into())),
                },
                Source::Inlined(args) => {
                    let view = self.view(recorder, args, param, rank);
                    recorder.size(recorder.views[view].1[position])
                }
            };
            recorder.add_dim(name, size)
        })
    }

    /// The next parameter, a tensor.
    #[track_caller]
    pub fn tensor<T: Element>(&mut self, writable: bool, dims: &[Dim]) -> Tensor<T> {
        Tensor::new(self.bind_tensor(T::DTYPE, if writable { Access::Write } else { Access::Read }, dims))
    }

    /// The next parameter, a scalar.
    #[track_caller]
    pub fn scalar<T: Element>(&mut self) -> Tile<T> {
        Tile::new(self.bind_scalar(T::DTYPE))
    }

    /// The next parameter, a listed `bool`.
    #[track_caller]
    pub fn flag(&mut self) -> bool {
        with(|recorder| {
            let (number, name) = self.advance(recorder);
            match self.source {
                Source::Inlined(args) => matches!(args[number], Argument::Literal(flag) if flag.bits != 0),
                Source::Launch(instance) => {
                    let value = instance.flags.contains(&(name, true));
                    recorder.kernel.interface.params.push(Param::Flag(name.into(), value));
                    value
                }
            }
        })
    }

    fn advance(&mut self, recorder: &Recorder) -> (usize, &'static str) {
        self.bound.push(None);
        (self.bound.len() - 1, signature(recorder).params[self.bound.len() - 1])
    }

    /// The view that the caller passed, which must have this rank.
    fn view(&self, recorder: &mut Recorder, args: &[Argument], param: usize, rank: usize) -> usize {
        let Argument::Tensor(handle) = args[param] else { unreachable!("the launcher's types match its signature") };
        recorder.at = self.at.clone();
        let view = recorder.index(handle);
        let (tensor, dims) = &recorder.views[view];
        if dims.len() != rank {
            refuse_body(recorder, param, format!("has rank {rank}, not {}", dims.len()));
            let message = format!("{}, but {} has {rank}", recorder.spell_rank(*tensor), origin(recorder, param));
            recorder.refuse(message, "pass a tensor with as many dimensions as the parameter");
        }
        view
    }

    #[track_caller]
    fn bind_tensor(&mut self, dtype: DType, access: Access, dims: &[Dim]) -> Handle {
        with(|recorder| {
            let (number, name) = self.advance(recorder);
            self.bound[number] = Some(access);
            let Source::Inlined(args) = self.source else {
                let tensor = recorder.add_tensor(name, dtype, dims, access);
                recorder.kernel.interface.params.push(Param::Tensor(tensor));
                return recorder.add_view(tensor, dims.to_vec());
            };
            let view = self.view(recorder, args, number, dims.len());
            if bodies::replaced(&recorder.calls, number).is_some_and(|(_, held)| held != Some(access)) {
                refuse_body(recorder, number, "is `&`, not `&mut`".into());
            }
            let (tensor, passed) = recorder.views[view].clone();
            for (position, (&passed, &declared)) in passed.iter().zip(dims).enumerate() {
                let (actual, expected) = (recorder.size(passed), recorder.size(declared));
                if actual != expected {
                    let [has, wanted] = [&expected, &actual].map(|size| recorder.kernel.interface.spell(size));
                    refuse_body(recorder, number, format!("has {has} as dimension {position}, not {wanted}"));
                }
                match (actual.as_const(), expected.as_const()) {
                    _ if actual == expected => {}
                    (Some(actual), Some(expected)) => recorder.refuse(
                        format!("dimension {position} of {} is {actual}, not {expected}", origin(recorder, number)),
                        format!("the callee declares it as `{}`", recorder.dim_name(declared)),
                    ),
                    _ => recorder.require(actual, Rule::Equals(expected), &origin(recorder, number)),
                }
            }
            recorder.add_view(tensor, dims.to_vec())
        })
    }

    #[track_caller]
    fn bind_scalar(&mut self, dtype: DType) -> Handle {
        with(|recorder| {
            let (number, name) = self.advance(recorder);
            let value = match self.source {
                Source::Launch(_) => {
                    let scalar = recorder.kernel.interface.scalars.push(ScalarData { name: name.into(), dtype });
                    recorder.kernel.interface.params.push(Param::Scalar(scalar));
                    recorder.emit(dtype, Op::Scalar(scalar))
                }
                Source::Inlined(args) => {
                    recorder.at = self.at.clone();
                    match args[number] {
                        Argument::Literal(constant) => recorder.constant(constant),
                        Argument::Tile(tile) | Argument::Tensor(tile) => recorder.value(tile),
                    }
                }
            };
            if !recorder.shape(value).is_empty() {
                let shape = recorder.spell_axes(recorder.shape(value));
                let message = format!("{} is a scalar, but this tile has {shape}", origin(recorder, number));
                recorder.refuse(message, "pass a tile with axes through a `temp`");
            }
            recorder.tile(value)
        })
    }
}

fn signature(recorder: &Recorder) -> &'static Signature {
    recorder.calls.last().expect("the body has entered")
}

/// Ends the capture if the innermost kernel stands in for another, whose parameter differs as described.
fn refuse_body(recorder: &Recorder, param: usize, difference: String) {
    if let Some((kernel, _)) = bodies::replaced(&recorder.calls, param) {
        let Signature { name, params, .. } = signature(recorder);
        let message = format!("`{name}` cannot be a body of `{kernel}`: its `{}` {difference}", params[param]);
        recorder.refuse(message, "a body has the same parameters as its kernel, in the same order");
    }
}

fn origin(recorder: &Recorder, param: usize) -> String {
    let signature = signature(recorder);
    format!("parameter `{}` of the call to `{}`", signature.params[param], signature.name)
}
