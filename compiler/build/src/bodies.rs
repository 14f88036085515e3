//! Finds each distinct way in which users' bodies can stand in within an instance.

use tilekiln_bundle::Arch;
use tilekiln_ir::{Diagnostic, Kernel};
use tilekiln_lang::{Body, Survey, Wish, share_log};

/// An instance, with some kernels' bodies replaced.
pub struct CapturedBody {
    taken: Vec<Body>,
    /// The name under which a launch must ask for it.
    pub variant: Option<&'static str>,
    /// The rungs that it is for; `None` if it is for every device.
    pub rungs: Option<Vec<Arch>>,
    pub kernel: Kernel,
}

impl CapturedBody {
    /// The functions that stand in, joined by `+`.
    pub fn functions(&self) -> String {
        let mut names: Vec<_> = self.taken.iter().map(|body| body.function).collect();
        names.dedup();
        names.join("+")
    }
}

/// The names of a rung as a target, from the widest to the narrowest.
fn target_names(arch: Arch) -> [String; 2] {
    [arch.device().to_string(), arch.target()]
}

/// The help for a name that is not a target.
pub fn target_help() -> String {
    let known: Vec<_> = Arch::ALL.iter().map(|arch| arch.target()).collect();
    format!("name `cpu`, `wgpu`, `cuda`, or one of {}", known.join(", "))
}

/// Captures an instance for each variant and rung that some body names, given its plain capture. Those for
/// some rungs come before those for all, which is the order in which a launch prefers them.
///
/// Every rung is looked at, built or not, so that a mistake shows on every machine.
pub fn discover(
    (own, plain): &mut (Kernel, Survey),
    capture: impl Fn(&Wish) -> Result<(Kernel, Survey), Diagnostic>,
) -> Result<Vec<CapturedBody>, Diagnostic> {
    let (mut offered, mut bodies) = (Vec::new(), Vec::<CapturedBody>::new());
    note(&mut offered, plain)?;
    let mut lines = own.interface.log.clone().map_or(Vec::new(), |log| log.lines);
    let mut done: Vec<(Option<&str>, Option<Arch>)> = vec![(None, None)];
    // A body may call kernels that offer more, so the wishes are listed afresh after each capture.
    while let Some((variant, arch)) = wishes(&offered).into_iter().find(|wish| !done.contains(wish)) {
        done.push((variant, arch));
        let targets = arch.into_iter().flat_map(target_names).collect();
        let (kernel, survey) = capture(&Wish { variant, targets, lines: lines.clone() })?;
        note(&mut offered, &survey)?;
        let taken = survey.taken;
        let rungs = arch.filter(|_| taken.iter().any(|body| body.on.is_some()));
        match bodies.iter_mut().find(|body| body.taken == taken) {
            _ if taken.is_empty() => {}
            Some(body) => body.rungs.iter_mut().for_each(|known| known.extend(rungs)),
            None => {
                kernel.interface.log.iter().for_each(|log| lines.clone_from(&log.lines));
                let variant = taken.iter().find_map(|body| body.variant);
                bodies.push(CapturedBody { taken, variant, rungs: rungs.map(|arch| vec![arch]), kernel });
            }
        }
    }
    if !lines.is_empty() {
        bodies.iter_mut().map(|body| &mut body.kernel).chain([own]).for_each(|kernel| share_log(kernel, &lines));
    }
    bodies.sort_by_key(|body| body.rungs.is_none());
    Ok(bodies)
}

fn note(offered: &mut Vec<Body>, survey: &Survey) -> Result<(), Diagnostic> {
    for (body, location) in &survey.offered {
        if let Some(on) = body.on.filter(|on| !Arch::ALL.iter().any(|&arch| is_for(on, arch))) {
            let message = format!("the body `{}` is for `{on}`, which is not a target", body.function);
            return Err(Diagnostic::new(location, message).with_help(target_help()));
        }
        if !offered.contains(body) {
            offered.push(*body);
        }
    }
    Ok(())
}

/// Whether a target's name covers a rung.
pub fn is_for(target: &str, arch: Arch) -> bool {
    target_names(arch).iter().any(|name| name == target)
}

fn wishes(offered: &[Body]) -> Vec<(Option<&'static str>, Option<Arch>)> {
    let is_named = |arch: &Arch| offered.iter().filter_map(|body| body.on).any(|on| is_for(on, *arch));
    let rungs: Vec<_> = [None].into_iter().chain(Arch::ALL.iter().copied().filter(is_named).map(Some)).collect();
    let variants = [None].into_iter().chain(offered.iter().map(|body| body.variant));
    variants.flat_map(|variant| rungs.iter().map(move |&arch| (variant, arch))).collect()
}
