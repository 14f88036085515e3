//! Which artifact runs. This depends on nothing but the call and a [`Machine`], unless memory runs out.
//!
//! The first of the machine's rungs that has an artifact for the call wins. Within it the order is: the variant that was
//! asked for, then the least measured latency, then the bundle's own order, which is the compiler's estimate.

use tilekiln_bundle::{Arch, Artifact, Guard, Machine, Obstacle, artifact_name};
use tilekiln_ir::Check;

use super::{Call, Selected, Temps, check};
use crate::counters::Event;
use crate::error::error;
use crate::{ErrorKind, Result};

/// An artifact's place within its rung. Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    unasked: bool,
    unmeasured: bool,
    nanoseconds: u64,
}

/// Why an artifact cannot take a call. It is not text, so that passing over allocates nothing.
enum Hindrance<'m> {
    Machine(Obstacle<'m>),
    Check(&'static Check),
    Guard(&'static Guard),
    Workspace,
    Denied,
}

impl<'a> Call<'a> {
    pub fn select(&'a self, machine: &Machine, temps: &'a mut Temps) -> Result<Selected<'a>> {
        self.select_with(machine, temps, |_| Ok(())).map(|(selected, ())| selected)
    }

    /// The best artifact for which `reserve` can get a workspace. If it gets none, the error is its first.
    #[inline]
    pub fn select_with<W>(
        &'a self,
        machine: &Machine,
        temps: &'a mut Temps,
        mut reserve: impl FnMut(&Selected<'_>) -> Result<W>,
    ) -> Result<(Selected<'a>, W)> {
        Event::Selection.count();
        let (mut denied, mut failure) = (self.denied, None);
        while let Some(number) = (Call { denied, ..*self }).choose(machine, temps)? {
            temps.denied = denied;
            let artifact = &self.instance.data.artifacts[number];
            match reserve(&Selected { call: self, artifact, number, temps }) {
                Ok(workspace) => return Ok((Selected { call: self, artifact, number, temps }, workspace)),
                Err(error) if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Unsupported) => {
                    (denied, failure) = (Some(temps.bytes), failure.or(Some(error)));
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(failure) = failure {
            return Err(failure);
        }
        let reasons = self.passed_over(machine, &machine.rungs, None)?;
        let reasons: Vec<_> = reasons.iter().map(|(name, reason)| format!("{name} {reason}")).collect();
        Err(error!(Unsupported, "no artifact can run this launch: {}", reasons.join("; ")))
    }

    /// The number of the best artifact, whose temps it leaves in `temps`.
    fn choose(&self, machine: &Machine, temps: &mut Temps) -> Result<Option<usize>> {
        let artifacts = &self.instance.data.artifacts;
        for &arch in &machine.rungs {
            let (mut best, mut tried) = (None::<(Rank, usize)>, 0);
            for (number, artifact) in artifacts.iter().enumerate().filter(|(_, artifact)| artifact.arch == arch) {
                if let Some(rank) = self.rank(artifact, machine)
                    && best.is_none_or(|(least, _)| rank < least)
                {
                    tried = number;
                    if self.hindrance(number, machine, temps)?.is_none() {
                        best = Some((rank, number));
                        if self.instance.plain {
                            break;
                        }
                    }
                }
            }
            if let Some((_, number)) = best {
                if number != tried {
                    temps.place(self, &artifacts[number])?;
                }
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    /// `None` for a named variant or tuned tile sizes that are neither asked for nor measured at these sizes.
    #[inline]
    fn rank(&self, artifact: &Artifact, machine: &Machine) -> Option<Rank> {
        let latency = artifact.origin.latency(self.dims).filter(|_| machine.tuned);
        let variant = self.instance.data.body_of(artifact).and_then(|body| body.variant.as_deref());
        let asked = variant.is_some() && variant == self.variant;
        let rank = Rank { unasked: !asked, unmeasured: latency.is_none(), nanoseconds: latency.unwrap_or(0) };
        (latency.is_some() || (artifact.origin.tiles.is_empty() && (asked || variant.is_none()))).then_some(rank)
    }

    #[inline]
    fn hindrance<'m>(&self, number: usize, machine: &'m Machine, temps: &mut Temps) -> Result<Option<Hindrance<'m>>> {
        let instance = self.instance.data;
        let artifact = &instance.artifacts[number];
        if let Some(obstacle) = machine.obstacle(artifact) {
            return Ok(Some(Hindrance::Machine(obstacle)));
        }
        if let Some(check) = instance.body_of(artifact).and_then(|body| check::first_broken(&body.checks, self.dims)) {
            return Ok(Some(Hindrance::Check(check)));
        }
        temps.place(self, artifact)?;
        let guard = Selected { call: self, artifact, number, temps }.broken_guard();
        Ok(match guard {
            Some(guard) => Some(Hindrance::Guard(guard)),
            None if temps.bytes > machine.workspace => Some(Hindrance::Workspace),
            None => self.denied.filter(|&denied| temps.bytes >= denied).map(|_| Hindrance::Denied),
        })
    }

    /// The name of each artifact for the machine's kind of device but the one that runs, with the reason.
    pub fn explain(&self, machine: &Machine) -> Result<Vec<(String, String)>> {
        let rungs: Vec<Arch> = Arch::all_of(machine.hardware.kind()).collect();
        self.passed_over(machine, &rungs, self.choose(machine, &mut Temps::default())?)
    }

    #[cold]
    fn passed_over(&self, machine: &Machine, rungs: &[Arch], chosen: Option<usize>) -> Result<Vec<(String, String)>> {
        let (instance, mut reasons) = (self.instance.data, Vec::new());
        for &arch in rungs {
            let numbered = || instance.artifacts.iter().enumerate().filter(|(_, artifact)| artifact.arch == arch);
            for (number, artifact) in numbered().filter(|(number, _)| Some(*number) != chosen) {
                reasons.push((instance.name_of(artifact), self.reason(number, machine, chosen)?));
            }
            let mut report = |body: &str, absent: &[(Arch, String)]| {
                let (_, cause) = absent.iter().find(|(absent, _)| *absent == arch)?;
                reasons.push((artifact_name(arch.name(), body, "", ""), format!("could not be built: {cause}")));
                Some(())
            };
            instance.bodies.iter().for_each(|body| _ = report(&body.functions, &body.absent));
            if numbered().all(|(_, artifact)| artifact.origin.body.is_some())
                && report("", &instance.absent).is_none()
                && machine.rungs.contains(&arch)
            {
                reasons.push((arch.to_string(), "was not built".into()));
            }
        }
        Ok(reasons)
    }

    fn reason(&self, number: usize, machine: &Machine, chosen: Option<usize>) -> Result<String> {
        let (instance, temps) = (self.instance.data, &mut Temps::default());
        let artifact = &instance.artifacts[number];
        if let Some(obstacle) = machine.lacks(artifact.arch) {
            return Ok(obstacle.to_string());
        }
        let Some(rank) = self.rank(artifact, machine) else {
            return Ok(match instance.body_of(artifact).and_then(|body| body.variant.as_deref()) {
                Some(variant) if artifact.origin.tiles.is_empty() => format!("is for the variant `{variant}`"),
                _ if machine.tuned => "was measured for other sizes".into(),
                _ => "comes from the tuning file, which is turned off".into(),
            });
        };
        let winner = chosen.map(|chosen| &instance.artifacts[chosen]).filter(|winner| winner.arch == artifact.arch);
        Ok(match (self.hindrance(number, machine, temps)?, winner.and_then(|winner| self.rank(winner, machine))) {
            (Some(Hindrance::Machine(obstacle)), _) => obstacle.to_string(),
            (Some(Hindrance::Check(check)), _) => {
                format!("does not take these sizes: {}", check::broken(&instance.interface, check, self.dims))
            }
            (Some(Hindrance::Guard(guard)), _) => Selected { call: self, artifact, number, temps }.explain(guard),
            (Some(Hindrance::Workspace), _) => {
                format!("needs a workspace of {} bytes, over the limit of {}", temps.bytes, machine.workspace)
            }
            (Some(Hindrance::Denied), _) => {
                format!("needs a workspace of {} bytes, which the device could not give", temps.bytes)
            }
            (None, None) => "is for a lower rung".into(),
            (None, Some(best)) if rank.unasked && !best.unasked => "is not the variant that was asked for".into(),
            (None, Some(best)) if rank.unmeasured && !best.unmeasured => "was not measured for these sizes".into(),
            (None, Some(best)) if rank.nanoseconds > best.nanoseconds => {
                format!("took {} ns, against {}", rank.nanoseconds, best.nanoseconds)
            }
            (None, Some(_)) => "is more general, so it is expected to be slower".into(),
        })
    }
}
