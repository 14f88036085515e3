//! Runs the kernels that build.rs includes, and checks the IR that they build.

use tilekiln_ir::{Diagnostic, Kernel, Location};
use tilekiln_lang::{Definition, Instance, Survey, Wish};

use crate::__private::TILEKILN_KERNELS;
use crate::bodies::{self, CapturedBody};
use crate::failure::{Failure, catch};

const MAX_DIMENSION: i64 = 1 << 40;

/// A kernel, with the IR of each instance.
pub struct Captured {
    pub definition: &'static Definition,
    /// Its path as the program knows it: `kernels::matmul`.
    pub path: String,
    pub instances: Vec<CapturedInstance>,
}

/// An instance that obeys the language's rules.
pub struct CapturedInstance {
    /// Each listed name, with its value here.
    pub choices: Vec<(String, String)>,
    /// "kernel `matmul` with T = f32".
    pub title: String,
    pub kernel: Kernel,
    pub bodies: Vec<CapturedBody>,
}

impl Captured {
    /// Where the kernel's name stands.
    pub fn location(&self) -> Location {
        location(self.definition)
    }
}

fn location(definition: &Definition) -> Location {
    let (file, line, column) = definition.location;
    Location { file: file.into(), line, column }
}

fn definitions() -> Vec<&'static Definition> {
    let mut definitions: Vec<_> = TILEKILN_KERNELS.iter().collect();
    definitions.sort_by_key(|definition| (definition.location, definition.module, definition.name));
    definitions
}

/// Every kernel, in the order of the source.
pub fn capture_all() -> Result<Vec<Captured>, Failure> {
    Failure::gather(definitions().into_iter().map(capture))
}

/// For tests of the language: the instances of the kernel of this name, or the message that would stop the build.
pub fn captured(name: &str) -> Result<Vec<Kernel>, String> {
    let definition = definitions().into_iter().find(|definition| definition.name == name);
    let kernel = capture(definition.ok_or_else(|| format!("there is no kernel `{name}`"))?);
    let instances = kernel.map_err(|failure| failure.to_string())?.instances;
    Ok(instances.into_iter().map(|instance| instance.kernel).collect())
}

fn capture(definition: &'static Definition) -> Result<Captured, Failure> {
    // The first segment is the build script's crate, and `src` is how build.rs reaches the program's modules.
    let modules = definition.module.split("::").skip(1).skip_while(|&module| module == "src");
    let path = modules.chain([definition.name]).collect::<Vec<_>>().join("::");
    let instances = definition.instances.iter().map(|instance| {
        let choices = choices(instance);
        let listed: Vec<_> = choices.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        let with = if listed.is_empty() { String::new() } else { format!(" with {}", listed.join(", ")) };
        let title = format!("kernel `{}`{with}", definition.name);
        let capture = |wish: &Wish| checked(instance, wish, &location(definition));
        match capture(&Wish::default()).and_then(|mut plain| Ok((bodies::discover(&mut plain, capture)?, plain.0))) {
            Ok((bodies, kernel)) => Ok(CapturedInstance { choices, title, kernel, bodies }),
            Err(diagnostic) => Err(Failure::new(diagnostic, format!("in {title}"))),
        }
    });
    Ok(Captured { definition, path, instances: instances.collect::<Result<_, _>>()? })
}

fn choices(instance: &Instance) -> Vec<(String, String)> {
    let types = instance.types.iter().map(|&(name, dtype)| (name, dtype.to_string()));
    let dims = instance.dims.iter().map(|&(name, size)| (name, size.map_or("_".into(), |size| size.to_string())));
    let flags = instance.flags.iter().map(|&(name, value)| (name, value.to_string()));
    types.chain(dims).chain(flags).map(|(name, value)| (name.to_owned(), value)).collect()
}

fn checked(instance: &Instance, wish: &Wish, location: &Location) -> Result<(Kernel, Survey), Diagnostic> {
    if let Some((name, _)) =
        instance.dims.iter().find(|dim| dim.1.is_some_and(|size| !(0..=MAX_DIMENSION).contains(&size)))
    {
        let message = format!("`{name}` lists a size that no tensor can have");
        return Err(Diagnostic::new(location, message).with_help("a dimension lies between 0 and 2^40"));
    }
    let run = || {
        let help = "a kernel's Rust runs on the build machine, where both arms of a run-time `if` run";
        catch(|| tilekiln_lang::capture(instance, wish)).unwrap_or_else(|panic| Err(panic.with_help(help)))
    };
    let (kernel, survey) = run()?;
    if kernel != run()?.0 {
        let help = "its Rust must not depend on a clock, a counter in a static, or the order of a `HashMap`";
        return Err(
            Diagnostic::new(location, "this kernel builds different code each time that it runs").with_help(help)
        );
    }
    tilekiln_ir::verify(&kernel)?;
    tilekiln_ir::check_rules(&kernel)?;
    Ok((kernel, survey))
}
